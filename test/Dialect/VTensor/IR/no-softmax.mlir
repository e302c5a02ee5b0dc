// RUN: vtc-opt %s | vtc-opt | FileCheck %s
// RUN: vtc-opt %s --emit-bytecode | vtc-opt --vtc-to-kernels=target=sm_80 | FileCheck %s

// Stored IR may spell `no_softmax` as an attribute, in either form of the op.

!t = tensor<64x32xf32>

// CHECK-LABEL: @keyword
// CHECK: vtensor.attention %{{.*}} zero_nan_rows no_softmax :
func.func @keyword(%q: !t, %k: !t, %v: !t) -> !t {
  %r = vtensor.attention %q, %k, %v zero_nan_rows no_softmax : !t, !t, !t -> !t {
  ^bb0(%score: f32):
    vtensor.yield %score
  }
  return %r : !t
}

// CHECK-LABEL: @attribute
// CHECK: vtensor.attention %{{.*}} no_softmax :
func.func @attribute(%q: !t, %k: !t, %v: !t) -> !t {
  %r = vtensor.attention %q, %k, %v {vtensor.no_softmax} : !t, !t, !t -> !t {
  ^bb0(%score: f32):
    vtensor.yield %score
  }
  return %r : !t
}

// CHECK-LABEL: @attribute_in_generic_form
// CHECK: vtensor.attention %{{.*}} no_softmax :
func.func @attribute_in_generic_form(%q: !t, %k: !t, %v: !t) -> !t {
  %r = "vtensor.attention"(%q, %k, %v) ({
  ^bb0(%score: f32):
    vtensor.yield %score
  }) {vtensor.no_softmax} : (!t, !t, !t) -> !t
  return %r : !t
}

// CHECK-LABEL: @neither
// CHECK: vtensor.attention %{{[a-z0-9]+}}, %{{[a-z0-9]+}}, %{{[a-z0-9]+}} :
func.func @neither(%q: !t, %k: !t, %v: !t) -> !t {
  %r = vtensor.attention %q, %k, %v : !t, !t, !t -> !t {
  ^bb0(%score: f32):
    vtensor.yield %score
  }
  return %r : !t
}
