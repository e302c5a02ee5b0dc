// RUN: vtc-opt %s --vtc-to-kernels --vtc-cpu-fuse-bands=threads=2 | FileCheck %s
// RUN: vtc-opt %s --vtc-to-kernels --vtc-cpu-fuse-bands=threads=2 | vtc-opt --vtc-cpu-codegen=threads=2 | FileCheck %s --check-prefix=CODE
// RUN: vtc-opt %s --vtc-to-kernels --vtc-cpu-fuse-bands=threads=2 | sed 's/bands = array<i64: 0,/bands = array<i64: 1,/' | not vtc-opt --vtc-cpu-codegen 2>&1 | FileCheck %s --check-prefix=WRONG

module attributes {vtc.cpu = "x86-64-v3"} {

// CHECK-LABEL: @rows
// CHECK: vtensor.kernel matmul
// CHECK: vtensor.bands = array<i64: 0, 16>
// CHECK-NOT: vtensor.kernel
// CHECK: return
// CODE: vtc.schedule = "16 bands of 2 parts"
// WRONG: 'matmul_0' cannot be cut into the bands that it asks for
func.func @rows(%x: tensor<8192x32xf32>, %u: tensor<32x64xf32>, %v: tensor<64x32xf32>) -> tensor<8192x32xf32> {
  %zero = arith.constant dense<0.0> : tensor<8192x64xf32>
  %hidden = linalg.matmul ins(%x, %u : tensor<8192x32xf32>, tensor<32x64xf32>) outs(%zero : tensor<8192x64xf32>) -> tensor<8192x64xf32>
  %none = arith.constant dense<0.0> : tensor<8192x32xf32>
  %y = linalg.matmul ins(%hidden, %v : tensor<8192x64xf32>, tensor<64x32xf32>) outs(%none : tensor<8192x32xf32>) -> tensor<8192x32xf32>
  return %y : tensor<8192x32xf32>
}

// Each result sums over all rows of the intermediate.
// CHECK-LABEL: @columns
// CHECK-NOT: vtensor.bands
func.func @columns(%x: tensor<8192x32xf32>, %u: tensor<32x64xf32>, %v: tensor<32x8192xf32>) -> tensor<32x64xf32> {
  %zero = arith.constant dense<0.0> : tensor<8192x64xf32>
  %hidden = linalg.matmul ins(%x, %u : tensor<8192x32xf32>, tensor<32x64xf32>) outs(%zero : tensor<8192x64xf32>) -> tensor<8192x64xf32>
  %none = arith.constant dense<0.0> : tensor<32x64xf32>
  %y = linalg.matmul ins(%v, %hidden : tensor<32x8192xf32>, tensor<8192x64xf32>) outs(%none : tensor<32x64xf32>) -> tensor<32x64xf32>
  return %y : tensor<32x64xf32>
}

}
