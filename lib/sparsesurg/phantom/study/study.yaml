procedure: synthetic laparoscopic trainer exercise
phases:
- Exposure
- Dissection
- ClipAndCut
- Suturing
- Irrigation
- OutOfBody
steps:
- Survey
- Lift
- Incise
- Coagulate
- Clip
- Divide
- Stitch
- Trim
- Rinse
- Aspirate
- CleanLens
tools:
- Grasper
- Hook
- Clipper
- Scissors
- Irrigator
actions:
- retract
- grasp
- dissect
- coagulate
- clip
- cut
- pull
- irrigate
- aspirate
- idle
mask_classes:
  0: Background
  1: Organ
  2: Duct
  3: Grasper
  4: Hook
  5: Clipper
  6: Scissors
  7: Irrigator
  8: Thread
out_of_body: OutOfBody
