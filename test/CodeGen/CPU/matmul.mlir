// RUN: vtc-opt %s --vtc-to-kernels --vtc-cpu-codegen="threads=4 vector-bits=256" | FileCheck %s -DLANES=8
// RUN: vtc-opt %s --vtc-to-kernels --vtc-cpu-codegen="threads=4 vector-bits=512" | FileCheck %s -DLANES=16

// CHECK: vtensor.kernel matmul {{.*}}#vtensor.stage<entry = "[[ENTRY:[^"]*]]", grid = array<i64: {{[1-9][0-9]+|[4-9]}}>
// CHECK: module @vtc_kernels
// CHECK: func @[[ENTRY]](
// CHECK: {{fma|fmuladd}}{{.*}}vector<[[LANES]]xf32>
func.func @main(%a: tensor<512x256xbf16>, %b: tensor<256x512xbf16>) -> tensor<512x512xf32> {
  %zero = arith.constant dense<0.0> : tensor<512x512xf32>
  %y = linalg.matmul ins(%a, %b : tensor<512x256xbf16>, tensor<256x512xbf16>) outs(%zero : tensor<512x512xf32>) -> tensor<512x512xf32>
  return %y : tensor<512x512xf32>
}
