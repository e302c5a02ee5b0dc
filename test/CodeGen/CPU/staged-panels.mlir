// RUN: vtc-opt %s --vtc-to-kernels --vtc-cpu-codegen="threads=2 vector-bits=256" | FileCheck %s
// RUN: vtc-opt %s --vtc-to-kernels --vtc-cpu-codegen="threads=2 vector-bits=512" | FileCheck %s --check-prefix=WIDE

// WIDE: vtc.schedule
// WIDE-NOT: in panels

// CHECK: vtc.schedule = "{{.*}}384/384 depth]{{.*}}vectors staged in panels,
// CHECK: vtc.schedule = "{{.*}}32/32 depth]{{.*}}vectors staged,
func.func @main(%a: tensor<64x384xf32>, %b: tensor<384x2048xf32>, %d: tensor<64x32xf32>, %e: tensor<32x2048xf32>) -> (tensor<64x2048xf32>, tensor<64x2048xf32>) {
  %zero = arith.constant dense<0.0> : tensor<64x2048xf32>
  %deep = linalg.matmul ins(%a, %b : tensor<64x384xf32>, tensor<384x2048xf32>) outs(%zero : tensor<64x2048xf32>) -> tensor<64x2048xf32>
  %shallow = linalg.matmul ins(%d, %e : tensor<64x32xf32>, tensor<32x2048xf32>) outs(%zero : tensor<64x2048xf32>) -> tensor<64x2048xf32>
  return %deep, %shallow : tensor<64x2048xf32>, tensor<64x2048xf32>
}
