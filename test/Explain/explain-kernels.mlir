// RUN: vtc-opt %s --vtc-to-kernels --vtc-explain-plan --verify-diagnostics

func.func @main(%x: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %zero = arith.constant dense<0.0> : tensor<32x32xf32>
  // expected-remark @below {{matmul_0 ends: its elements go through memory because each result of 'matmul_1' needs a whole row of them}}
  %a = linalg.matmul ins(%x, %x : tensor<32x32xf32>, tensor<32x32xf32>) outs(%zero : tensor<32x32xf32>) -> tensor<32x32xf32>
  %e = math.exp %a : tensor<32x32xf32>
  // expected-remark @below {{matmul_1 ends: no later kernel reads its results}}
  %b = linalg.matmul ins(%e, %x : tensor<32x32xf32>, tensor<32x32xf32>) outs(%zero : tensor<32x32xf32>) -> tensor<32x32xf32>
  return %b : tensor<32x32xf32>
}
