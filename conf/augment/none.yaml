flips: false
zoom: 0
lighting: 0
