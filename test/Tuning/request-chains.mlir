// RUN: vtc-opt %s --vtc-request-chains | FileCheck %s

// Users' records hold this key, so it must not change.
// CHECK: vtensor.key = "chains:c9194f7cb5643115", vtensor.requested_chains = array<i64: 0, 17>, vtensor.tuning = {}
!row = tensor<64xf32>
func.func @main(%a: !row) -> !row
    attributes {vtensor.tuning = {"chains:c9194f7cb5643115" = {choice = "from 0 17"}}} {
  %empty = tensor.empty() : !row
  %0 = vtensor.kernel copy "reverse" ins(%x = %a : !row) outs(%y = %empty : !row) {
    vtensor.store %x into %y by "(i < 64) -> src0(63 - i)" : !row into !row
  }
  return %0 : !row
}
