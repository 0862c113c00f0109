zoom: 1
lighting: 1
