vtc_add_library(VTCIndexMap
  Access.cpp
  Cells.cpp
  Domain.cpp
  Expr.cpp
  IndexMap.cpp
  Invert.cpp
  Parser.cpp
  Polynomial.cpp
  Printer.cpp
  Questions.cpp
  Ranges.cpp
  Simplifier.cpp
)
if(NOT CMAKE_BUILD_TYPE)
  # Planning spends most of its time here. CMake would drop a second plain -O2,
  # and the precompiled header is for -O1.
  target_compile_options(VTCIndexMap PRIVATE SHELL:-O2)
  set_target_properties(VTCIndexMap PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
endif()
