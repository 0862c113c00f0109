defaults:
  - measure_schema
  - app
  - _self_

hydra:
  help:
    header: |
      dgwseg-measure: count, size, grade, concentration and spacing of a wheel's grits, with a report.

        dgwseg-measure input=IMAGE_OR_FOLDER                  with the pretrained model, which alone gives no verdict
        dgwseg-measure input=IMAGE_OR_FOLDER audit=AUDIT      corrected by dgwseg-audit, with verdicts
        dgwseg-measure model=RUN input=IMAGE_OR_FOLDER
        dgwseg-measure masks=PATH input=PATH                  existing masks; input= is optional
        dgwseg-measure masks=PATH pixel_size_um=4.19 surface=section spec.grade=D126 spec.concentration=100
        dgwseg-measure model=RUN input=PATH region=0,0,2000,1200     left,top,width,height in pixels
        dgwseg-measure model=RUN input=PATH region=outline.roi       or a mask or GeoJSON, or a directory of them
        dgwseg-measure model=PROJECT input=PATH               with a labelling project's outlines and pixel sizes
        dgwseg-measure input=PATH geometry=cylinder           a wire or another round tool: gives grits per mm
        dgwseg-measure input=PATH heights=PATH                each grit's protrusion; input= is optional
        dgwseg-measure masks=PATH table=lot.xlsx              a lot, with each wheel's specification and batch

      A flat directory is one wheel. Subdirectories, or the wheel column of table=, name several.

      surface: section (polished) gives grade and concentration, face (dressed or worn) a least grade and an
               apparent concentration, electroplated the grade, and unknown neither.
      shape:   if known, narrows the grade: blocky, irregular, sphere, cube, cuboctahedron,
               truncated_octahedron or octahedron.
