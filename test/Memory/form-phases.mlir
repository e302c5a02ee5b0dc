// RUN: vtc-opt %s --vtc-form-phases --vtc-pack-buffers --vtc-verify-buffers | FileCheck %s

// Only the operands decide the phases, so the bodies are empty.
!Small = tensor<64xf32>
!Large = tensor<1048576xf32>

// One branch after the other, three buffers would be enough.
// CHECK-LABEL: @branches
// CHECK-SAME: vtensor.arena_bytes = 1024
// CHECK: "first_a"
// CHECK-NOT: vtensor.beside
// CHECK: "first_b" {{.*}}vtensor.beside
// CHECK: "second_a"
// CHECK-NOT: vtensor.beside
// CHECK: "second_b" {{.*}}vtensor.beside
// CHECK: "join"
// CHECK-NOT: vtensor.beside
func.func @branches(%x: !Small) -> !Small {
  %empty = tensor.empty() : !Small
  %a = vtensor.kernel elementwise "first_a" ins(%i = %x : !Small) outs(%o = %empty : !Small) {}
  %c = vtensor.kernel elementwise "second_a" ins(%i = %a : !Small) outs(%o = %empty : !Small) {}
  %b = vtensor.kernel elementwise "first_b" ins(%i = %x : !Small) outs(%o = %empty : !Small) {}
  %d = vtensor.kernel elementwise "second_b" ins(%i = %b : !Small) outs(%o = %empty : !Small) {}
  %y = vtensor.kernel elementwise "join" ins(%i = %c : !Small, %j = %d : !Small) outs(%o = %empty : !Small) {}
  return %y : !Small
}

// CHECK-LABEL: @large_kernels_stay_apart
// CHECK-NOT: vtensor.beside
func.func @large_kernels_stay_apart(%x: !Large) -> (!Large, !Large) {
  %empty = tensor.empty() : !Large
  %a = vtensor.kernel elementwise "a" ins(%i = %x : !Large) outs(%o = %empty : !Large) {}
  %b = vtensor.kernel elementwise "b" ins(%i = %x : !Large) outs(%o = %empty : !Large) {}
  return %a, %b : !Large, !Large
}
