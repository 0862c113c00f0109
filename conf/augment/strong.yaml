zoom: 1.5
lighting: 2
