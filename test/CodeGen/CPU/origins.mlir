// RUN: vtc-opt %s --vtc-to-kernels --vtc-cpu-codegen | FileCheck %s

// Two products that differ only in the row that they read share their code.
// CHECK: llvm.func @[[CODE:[a-z_0-9]+]]({{.*}}vtc.schedule
// CHECK-NOT: vtc.schedule
// CHECK: llvm.call @[[CODE]](
// CHECK-NOT: vtc.schedule
// CHECK: llvm.call @[[CODE]](
func.func @rows(%x: tensor<4x64xf32>, %w: tensor<64x64xf32>) -> (tensor<1x64xf32>, tensor<1x64xf32>) {
  %zero = arith.constant dense<0.0> : tensor<1x64xf32>
  %a = tensor.extract_slice %x[1, 0] [1, 64] [1, 1] : tensor<4x64xf32> to tensor<1x64xf32>
  %b = tensor.extract_slice %x[3, 0] [1, 64] [1, 1] : tensor<4x64xf32> to tensor<1x64xf32>
  %y = linalg.matmul ins(%a, %w : tensor<1x64xf32>, tensor<64x64xf32>) outs(%zero : tensor<1x64xf32>) -> tensor<1x64xf32>
  %z = linalg.matmul ins(%b, %w : tensor<1x64xf32>, tensor<64x64xf32>) outs(%zero : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %y, %z : tensor<1x64xf32>, tensor<1x64xf32>
}
