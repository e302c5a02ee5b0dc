// RUN: vtc-opt %s --vtc-to-kernels --vtc-cpu-codegen="threads=2 vector-bits=512" | FileCheck %s
// RUN: vtc-opt %s --vtc-to-kernels --vtc-cpu-codegen="threads=1 vector-bits=512" | FileCheck %s --check-prefix=ALONE

// One task resets the counters. Each of the eight blocks of columns has two.
// CHECK: vtensor.kernel matmul {{.*}}grid = array<i64: 1>{{.*}}grid = array<i64: 16>
// CHECK: vtc.schedule = "{{.*}}rows claimed"

// A task that gets no rows stages nothing.
// CHECK: llvm.atomicrmw add
// CHECK-NOT: llvm.store
// CHECK: scf.if
// CHECK: llvm.store
// CHECK: scf.while
// CHECK: fmuladd
// CHECK: llvm.atomicrmw add

// ALONE: vtc.schedule
// ALONE-NOT: llvm.atomicrmw
func.func @main(%a: tensor<512x512xf32>, %b: tensor<512x512xf32>) -> tensor<512x512xf32> {
  %zero = arith.constant dense<0.0> : tensor<512x512xf32>
  %y = linalg.matmul ins(%a, %b : tensor<512x512xf32>, tensor<512x512xf32>) outs(%zero : tensor<512x512xf32>) -> tensor<512x512xf32>
  return %y : tensor<512x512xf32>
}
