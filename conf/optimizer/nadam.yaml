name: nadam
