# The record, and the passes that follow one.
vtc_add_library(VTCTuning
  Attributes.cpp
  Keys.cpp
  LoadTuning.cpp
  Machine.cpp
  NoteMeasurements.cpp
  PinDecisions.cpp
  Record.cpp
  RequestChains.cpp
  RequestTilings.cpp
  Sites.cpp
  LINK VTCCodeGenCommon VTCPlanning)

# The search that writes one. It runs the whole compiler, and the runtime.
vtc_add_library(VTCTuner
  Contender.cpp
  Tuner.cpp
  Verdict.cpp
  Workbench.cpp
  LINK VTCCompiler VTCDriver)
