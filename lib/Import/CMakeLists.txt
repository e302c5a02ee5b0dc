find_package(Protobuf REQUIRED)

# ONNX's schema is compiled into a namespace of ours, for protobuf's lite
# runtime, so that a program may link another ONNX beside it.
find_file(VTC_ONNX_SCHEMA onnx/onnx.proto REQUIRED)
file(READ ${VTC_ONNX_SCHEMA} schema)
string(REPLACE "\npackage onnx;" "\npackage vtc.onnx;" schema "${schema}")
file(CONFIGURE OUTPUT vtc_onnx.proto CONTENT "@schema@" @ONLY)
add_custom_command(
  OUTPUT vtc_onnx.pb.cc vtc_onnx.pb.h
  COMMAND protobuf::protoc --cpp_out=lite:. vtc_onnx.proto
  DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/vtc_onnx.proto)
set_source_files_properties(Model.cpp PROPERTIES
  COMPILE_OPTIONS -isystem${CMAKE_CURRENT_BINARY_DIR})

vtc_add_library(VTCImport
  Attention.cpp
  AttentionOps.cpp
  AxisMap.cpp
  ConstantOps.cpp
  ConvolutionOps.cpp
  ConvTranspose.cpp
  Declarations.cpp
  EinsumOps.cpp
  ElementwiseOps.cpp
  Expand.cpp
  Facts.cpp
  Fold.cpp
  FusedOps.cpp
  GraphImporter.cpp
  ImportONNX.cpp
  IndexingOps.cpp
  MatMulOps.cpp
  Model.cpp
  MovementOps.cpp
  Node.cpp
  NormalizationOps.cpp
  Operators.cpp
  PadOps.cpp
  PlacementOps.cpp
  PoolingOps.cpp
  RecurrentOps.cpp
  ReductionOps.cpp
  ResizeOps.cpp
  RotaryOps.cpp
  Scalar.cpp
  SelectionOps.cpp
  Tensor.cpp
  TensorBuilder.cpp
  UnsupportedOperators.cpp
  Window.cpp
  ${CMAKE_CURRENT_BINARY_DIR}/vtc_onnx.pb.cc
  LINK VTCDialect)
target_link_libraries(VTCImport PRIVATE protobuf::libprotobuf-lite)
