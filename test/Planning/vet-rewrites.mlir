// RUN: vtc-opt %s --vtc-raise --vtc-vet-rewrites=target=sm_90 --vtc-nest-products --vtc-merge-products | FileCheck %s

// Each block would read both matrices for its 32 rows, and wgmma takes more.
// CHECK-LABEL: @nesting_requests_more
// CHECK: vtensor.apart = "one kernel would request more bytes"
// CHECK-NOT: vtensor.attention
func.func @nesting_requests_more(%x: tensor<3136x96xf32>) -> tensor<3136x96xf32> {
  %up = vtensor.weight "up" in "" at 0 : tensor<96x384xf32>
  %down = vtensor.weight "down" in "" at 0 : tensor<384x96xf32>
  %wide = arith.constant dense<0.0> : tensor<3136x384xf32>
  %narrow = arith.constant dense<0.0> : tensor<3136x96xf32>
  %h = linalg.matmul ins(%x, %up : tensor<3136x96xf32>, tensor<96x384xf32>) outs(%wide : tensor<3136x384xf32>) -> tensor<3136x384xf32>
  %y = linalg.matmul ins(%h, %down : tensor<3136x384xf32>, tensor<384x96xf32>) outs(%narrow : tensor<3136x96xf32>) -> tensor<3136x96xf32>
  return %y : tensor<3136x96xf32>
}

// CHECK-LABEL: @merging_pays
// CHECK-NOT: vtensor.apart
// CHECK: vtensor.view {{.*}} {vtensor.inlined}
func.func @merging_pays(%x: tensor<1x32xf32>) -> (tensor<1x64xf32>, tensor<1x64xf32>) {
  %wq = vtensor.weight "q" in "" at 0 : tensor<32x64xf32>
  %wk = vtensor.weight "k" in "" at 0 : tensor<32x64xf32>
  %zero = arith.constant dense<0.0> : tensor<1x64xf32>
  %q = linalg.matmul ins(%x, %wq : tensor<1x32xf32>, tensor<32x64xf32>) outs(%zero : tensor<1x64xf32>) -> tensor<1x64xf32>
  %k = linalg.matmul ins(%x, %wk : tensor<1x32xf32>, tensor<32x64xf32>) outs(%zero : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %q, %k : tensor<1x64xf32>, tensor<1x64xf32>
}
