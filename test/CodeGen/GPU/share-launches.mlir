// RUN: vtc-opt %s --vtc-gpu-codegen=target=sm_90 --vtc-dependent-launch --vtc-share-launches > %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: vtc-opt %t.mlir --vtc-lower-to-nvvm | vtc-translate --emit-ptx > %t.ptx
// RUN: FileCheck %s --check-prefix=PTX < %t.ptx
// RUN: %if ptxas %{ ptxas -arch=sm_90a %t.ptx -o %t.cubin %}

!row = tensor<4096xf32>

func.func @main(%a: !row) -> !row attributes {vtensor.arena_bytes = 32768 : i64} {
  %first = vtensor.alloc arena 0 : !row
  %second = vtensor.alloc arena 16384 : !row
  %overlap = vtensor.alloc arena 8192 : !row
  %result = vtensor.alloc output 0 : !row

  // CHECK: "left" {{.*}}entry = "vtc_left_shared"{{.*}}startsEarly = true
  %0 = vtensor.kernel copy "left" ins(%x = %a : !row) outs(%y = %first : !row) {
    vtensor.store %x into %y by "(i < 4096) -> src0(4095 - i)" : !row into !row
  }
  // CHECK: "right" {{.*}}stages = []{{.*}}vtensor.shares_launch
  %1 = vtensor.kernel copy "right" ins(%x = %a : !row) outs(%y = %second : !row) attributes {vtensor.beside} {
    vtensor.store %x into %y by "(i < 4096) -> src0((i + 4) mod 4096)" : !row into !row
  }
  // The mark is only a wish: this one writes memory that the others do.
  // CHECK: "overlaps" {{.*}}entry = "vtc_left"
  %2 = vtensor.kernel copy "overlaps" ins(%x = %a : !row) outs(%y = %overlap : !row) attributes {vtensor.beside} {
    vtensor.store %x into %y by "(i < 4096) -> src0(4095 - i)" : !row into !row
  }
  %3 = vtensor.kernel copy "last" ins(%x = %2 : !row) outs(%y = %result : !row) {
    vtensor.store %x into %y by "(i < 4096) -> src0(4095 - i)" : !row into !row
  }
  return %3 : !row
}

// PTX-NOT: .entry vtc_right(
// PTX-LABEL: .entry vtc_left_shared(
// PTX-COUNT-2: griddepcontrol.wait
