// RUN: vtc-opt %s --vtc-group | FileCheck %s

// A costly value that later work needs is stored beside the result that reads
// it, also if a body extracts its elements.

!t = tensor<64xf32>
#id = affine_map<(i) -> (i)>
#unary = {indexing_maps = [#id, #id], iterator_types = ["parallel"]}

// CHECK-LABEL: @extracted_later
// CHECK: linalg.generic {{.*}}vtensor.group = [[GROUP:[0-9]+]]
// CHECK: math.tanh
// CHECK: linalg.generic {{.*}}vtensor.group = [[GROUP]]
// CHECK: arith.negf
func.func @extracted_later(%x: !t, %at: tensor<64xindex>) -> (!t, !t, !t) {
  %empty = tensor.empty() : !t
  %state = linalg.generic #unary ins(%x : !t) outs(%empty : !t) {
  ^bb0(%in: f32, %out: f32):
    %tanh = math.tanh %in : f32
    %exp = math.exp %tanh : f32
    linalg.yield %exp : f32
  } -> !t
  %result = linalg.generic #unary ins(%state : !t) outs(%empty : !t) {
  ^bb0(%in: f32, %out: f32):
    %negated = arith.negf %in : f32
    linalg.yield %negated : f32
  } -> !t
  %between = vtensor.materialize %x : !t
  %picked = linalg.generic #unary ins(%at : tensor<64xindex>) outs(%empty : !t) {
  ^bb0(%index: index, %out: f32):
    %element = tensor.extract %state[%index] : !t
    linalg.yield %element : f32
  } -> !t
  return %result, %between, %picked : !t, !t, !t
}
