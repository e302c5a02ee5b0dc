// RUN: vtc-opt %s --vtc-raise --vtc-choose-fusions=target=sm_80 | FileCheck %s
// RUN: vtc-opt %s --vtc-raise --vtc-choose-fusions=target=cpu | not grep vtensor.fuse

// CHECK-LABEL: @many_short_rows
// CHECK: vtensor.fuse
func.func @many_short_rows(%x: tensor<4096x64xf32>, %w: tensor<64x96xf32>) -> tensor<4096x96xf32> {
  %zero = arith.constant dense<0.0> : tensor<4096x96xf32>
  %p = linalg.matmul ins(%x, %w : tensor<4096x64xf32>, tensor<64x96xf32>) outs(%zero : tensor<4096x96xf32>) -> tensor<4096x96xf32>
  %y = linalg.softmax dimension(1) ins(%p : tensor<4096x96xf32>) outs(%zero : tensor<4096x96xf32>) -> tensor<4096x96xf32>
  return %y : tensor<4096x96xf32>
}

// CHECK-LABEL: @too_few_blocks
// CHECK: vtensor.apart = "one kernel is estimated to take longer"
func.func @too_few_blocks(%x: tensor<128x2048xf32>, %w: tensor<2048x512xf32>) -> tensor<128x512xf32> {
  %zero = arith.constant dense<0.0> : tensor<128x512xf32>
  %p = linalg.matmul ins(%x, %w : tensor<128x2048xf32>, tensor<2048x512xf32>) outs(%zero : tensor<128x512xf32>) -> tensor<128x512xf32>
  %y = linalg.softmax dimension(1) ins(%p : tensor<128x512xf32>) outs(%zero : tensor<128x512xf32>) -> tensor<128x512xf32>
  return %y : tensor<128x512xf32>
}

// CHECK-LABEL: @weights_for_each_block
// CHECK: vtensor.apart = "one kernel would request more bytes"
func.func @weights_for_each_block(%x: tensor<1728x128xf32>, %w: tensor<128x512xf32>) -> tensor<1728x512xf32> {
  %zero = arith.constant dense<0.0> : tensor<1728x512xf32>
  %p = linalg.matmul ins(%x, %w : tensor<1728x128xf32>, tensor<128x512xf32>) outs(%zero : tensor<1728x512xf32>) -> tensor<1728x512xf32>
  %y = linalg.softmax dimension(1) ins(%p : tensor<1728x512xf32>) outs(%zero : tensor<1728x512xf32>) -> tensor<1728x512xf32>
  return %y : tensor<1728x512xf32>
}

// CHECK-LABEL: @along_the_columns
// CHECK: vtensor.apart = "the reduction does not run along its rows"
func.func @along_the_columns(%x: tensor<64x64xf32>, %w: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %p = linalg.matmul ins(%x, %w : tensor<64x64xf32>, tensor<64x64xf32>) outs(%zero : tensor<64x64xf32>) -> tensor<64x64xf32>
  %y = linalg.softmax dimension(0) ins(%p : tensor<64x64xf32>) outs(%zero : tensor<64x64xf32>) -> tensor<64x64xf32>
  return %y : tensor<64x64xf32>
}
