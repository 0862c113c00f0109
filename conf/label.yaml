defaults:
  - label_schema
  - app
  - _self_

hydra:
  help:
    header: |
      dgwseg-label: label grits in your browser, while a model learns from them. Then measure the wheels.

        dgwseg-label data.images=DIR out=PROJECT                   the same command again goes on
        dgwseg-label data.images=DIR out=PROJECT data.masks=DIR    carry on from earlier labels, which stay as they are
        dgwseg-label data.images=DIR out=PROJECT model=RUN         start with that model's proposals
