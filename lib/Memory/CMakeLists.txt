vtc_add_library(VTCMemory
  Accesses.cpp
  CheckMemoryLimit.cpp
  FitMemory.cpp
  FormPhases.cpp
  FunctionGraph.cpp
  KernelGraph.cpp
  LeanOrder.cpp
  OrderKernels.cpp
  Pipeline.cpp
  PlanProfiler.cpp
  PlanSearch.cpp
  ReuseBuffers.cpp
  LINK VTCPlanning)
