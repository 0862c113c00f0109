defaults:
  - evaluate_schema
  - app
  - _self_

hydra:
  help:
    header: |
      dgwseg-evaluate: score a model on labelled images, and list the grits that the labels may miss.

        dgwseg-evaluate model=RUN data.images=DIR data.masks=DIR out=RESULT

      Use images that the model has not trained on.
