// RUN: vtc-opt %s --split-input-file --vtc-to-kernels --vtc-cpu-codegen="threads=2 vector-bits=512" | FileCheck %s

// CHECK-LABEL: @a_few_rows
// CHECK: vtc.schedule = "dot products
func.func @a_few_rows(%a: tensor<3x2048xf32>, %b: tensor<1000x2048xf32>) -> tensor<3x1000xf32> {
  %zero = arith.constant dense<0.0> : tensor<3x1000xf32>
  %y = linalg.matmul
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<3x2048xf32>, tensor<1000x2048xf32>) outs(%zero : tensor<3x1000xf32>) -> tensor<3x1000xf32>
  return %y : tensor<3x1000xf32>
}

// -----

// Dot products would fill their vectors, but stage each side for every block of
// the other.
// CHECK-LABEL: @ragged_columns
// CHECK: vtc.schedule = "outer products
func.func @ragged_columns(%a: tensor<1000x3072xf32>, %b: tensor<33x3072xf32>) -> tensor<1000x33xf32> {
  %zero = arith.constant dense<0.0> : tensor<1000x33xf32>
  %y = linalg.matmul
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<1000x3072xf32>, tensor<33x3072xf32>) outs(%zero : tensor<1000x33xf32>) -> tensor<1000x33xf32>
  return %y : tensor<1000x33xf32>
}

// -----

// They would also gather every padded window element by element.
// CHECK-LABEL: @strided_windows
// CHECK: vtc.schedule = "outer products
func.func @strided_windows(%image: tensor<1x128x8x8x8xf32>, %w: tensor<192x128x3x3x3xf32>) -> tensor<1x192x4x4x4xf32> {
  %fill = arith.constant 0.0 : f32
  %x = tensor.pad %image low[0, 0, 1, 1, 1] high[0, 0, 0, 0, 0] {
  ^bb0(%n: index, %c: index, %d: index, %h: index, %i: index):
    tensor.yield %fill : f32
  } : tensor<1x128x8x8x8xf32> to tensor<1x128x9x9x9xf32>
  %zero = arith.constant dense<0.0> : tensor<1x192x4x4x4xf32>
  %y = linalg.conv_3d_ncdhw_fcdhw {strides = dense<2> : tensor<3xi64>}
      ins(%x, %w : tensor<1x128x9x9x9xf32>, tensor<192x128x3x3x3xf32>)
      outs(%zero : tensor<1x192x4x4x4xf32>) -> tensor<1x192x4x4x4xf32>
  return %y : tensor<1x192x4x4x4xf32>
}
