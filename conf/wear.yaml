defaults:
  - wear_schema
  - app
  - _self_

hydra:
  help:
    header: |
      dgwseg-wear: follow the same spots of a wheel through its wear, and say which grits were kept, lost or are new.

        dgwseg-wear input=DIR                 with the pretrained model
        dgwseg-wear input=DIR model=RUN
        dgwseg-wear masks=DIR                 a model's masks also need input=
        dgwseg-wear masks=DIR stages=[new,dressed,worn]
        dgwseg-wear input=DIR table=FILE      rates, from a column of minutes, parts or volume beside a column stage
        dgwseg-wear input=DIR heights=DIR     also each grit's loss of height

      DIR's subdirectories are the stages. Files of one name show one spot. stages= gives the order, which is inferred
      only from names such as before and after, or pass9 and pass10.
