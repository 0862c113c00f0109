defaults:
  - audit_schema
  - app
  - _self_

hydra:
  help:
    header: |
      dgwseg-audit: correct the model in a few random frames, so that dgwseg-measure can correct every figure.

        dgwseg-audit input=DIR out=AUDIT                      the pretrained model; the same command again goes on
        dgwseg-audit input=DIR model=RUN out=AUDIT
        dgwseg-audit input=DIR out=AUDIT surface=section spec.concentration=100     also says when the verdict is decided
        dgwseg-audit input=DIR out=AUDIT serve=false          only writes AUDIT/frames.csv
        dgwseg-audit input=DIR out=AUDIT masks=DIR            takes the frames' grits from label files

      Then: dgwseg-measure input=DIR audit=AUDIT, with the same model=, region= and geometry=.
