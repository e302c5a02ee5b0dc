// RUN: vtc-opt %s --vtc-raise --vtc-vet-norms=target=sm_80 --vtc-group=small-products | FileCheck %s

// CHECK-LABEL: @few_blocks_repeat_it
// CHECK-COUNT-2: {vtensor.inlined}
func.func @few_blocks_repeat_it(%x: tensor<1x64xf32>, %w: tensor<64x128xf32>) -> tensor<1x128xf32> {
  %empty = tensor.empty() : tensor<1x64xf32>
  %n = linalg.softmax dimension(1) ins(%x : tensor<1x64xf32>) outs(%empty : tensor<1x64xf32>) -> tensor<1x64xf32>
  %zero = arith.constant dense<0.0> : tensor<1x128xf32>
  %p = linalg.matmul ins(%n, %w : tensor<1x64xf32>, tensor<64x128xf32>) outs(%zero : tensor<1x128xf32>) -> tensor<1x128xf32>
  return %p : tensor<1x128xf32>
}

// Enough blocks to read the matrix quickly would read the row too often.
// CHECK-LABEL: @many_blocks_would_repeat_it
// CHECK-NOT: vtensor.inlined
// CHECK-COUNT-2: vtensor.apart = "one kernel
func.func @many_blocks_would_repeat_it(%x: tensor<1x4096xf32>, %w: tensor<4096x1024xf32>) -> tensor<1x1024xf32> {
  %empty = tensor.empty() : tensor<1x4096xf32>
  %n = linalg.softmax dimension(1) ins(%x : tensor<1x4096xf32>) outs(%empty : tensor<1x4096xf32>) -> tensor<1x4096xf32>
  %zero = arith.constant dense<0.0> : tensor<1x1024xf32>
  %p = linalg.matmul ins(%n, %w : tensor<1x4096xf32>, tensor<4096x1024xf32>) outs(%zero : tensor<1x1024xf32>) -> tensor<1x1024xf32>
  return %p : tensor<1x1024xf32>
}
