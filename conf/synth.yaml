defaults:
  - synth_schema
  - app
  - _self_

hydra:
  help:
    header: |
      dgwseg-synth: simulate micrographs of grinding wheels, with exact masks and the true quantities.

        dgwseg-synth out=DIR                                  a mixed set of the paper's three types
        dgwseg-synth types=III count=20 size=512              electroplated only
        dgwseg-synth types=II surface=section grade=D181 concentration=75    to try dgwseg-measure on
        dgwseg-synth labelled_share=0.5                       partial labels, large and clear grits first
        dgwseg-synth classes=true heights=true                states of wear, wear flats and height maps
        dgwseg-synth count=4 size=512 wear.stages=3           spots that wear, to try dgwseg-wear on

      types:   I and II are metal bond at high and low magnification, III is electroplated. Give one or several: I,II.
      surface: face (dressed), section (polished) or mixed.
      shape:   blocky, irregular, sphere, cube, cuboctahedron, truncated_octahedron or octahedron.
