# Builds the target descriptions into the compiler.
set(cases "")
foreach(name cpu sm_80 sm_90)
  file(READ Targets/${name}.json text)
  string(APPEND cases ".Case(\"${name}\", R\"json(${text})json\")\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
                                         Targets/${name}.json)
endforeach()
file(CONFIGURE OUTPUT Targets.inc CONTENT "@cases@" @ONLY)

vtc_add_library(VTCPlanning
  Advice.cpp
  Arena.cpp
  Boundaries.cpp
  Buffers.cpp
  ChooseFusions.cpp
  Cost/CPU.cpp
  Cost/CPUAccess.cpp
  Cost/CPUProduct.cpp
  Cost/GPU.cpp
  Cost/GPUTiles.cpp
  Cost/Hopper.cpp
  Cost/Nest.cpp
  Cost/Work.cpp
  CostModel.cpp
  Decisions.cpp
  Dependence.cpp
  Elimination.cpp
  FindOpportunities.cpp
  Fingerprint.cpp
  Greedy.cpp
  GroupPrices.cpp
  InPlace.cpp
  MemoryUse.cpp
  OpportunityGraph.cpp
  PackBuffers.cpp
  PackSlots.cpp
  PlanSpace.cpp
  ProposeLayouts.cpp
  RankOpportunities.cpp
  Regrouping.cpp
  Report.cpp
  Search.cpp
  SelectOpportunities.cpp
  Target.cpp
  VerifyBuffers.cpp
  VetNorms.cpp
  VetRewrites.cpp
  LINK VTCHardware VTCTransforms)
target_include_directories(VTCPlanning PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
