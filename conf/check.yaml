defaults:
  - check_schema
  - app
  - _self_

hydra:
  help:
    header: |
      dgwseg-check: read your images and labels as training will, and show them on a contact sheet.

        dgwseg-check data.images=DIR data.masks=DIR
        dgwseg-check data.images=DIR                               the labels lie beside the images, or there are none
        dgwseg-check data.images=DIR data.grit_classes=Diamond     the labels have several classes
        dgwseg-check data.images=DIR data.table=wheels.xlsx        wheel, type, pixel size and split of each image
        dgwseg-check heights=DIR                                   height maps, alone or with data.images=

      Labels are masks, QuPath GeoJSON, Fiji .roi or RoiSet.zip, LabelMe JSON or COCO.
      data.mask_values says what the values of a mask mean: auto, ids, patches, binary, inverted or void.
      inputs.csv lists every file that was found, with its role or the reason why it is left out.
