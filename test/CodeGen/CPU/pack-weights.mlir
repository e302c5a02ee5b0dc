// RUN: vtc-opt %s --vtc-to-kernels --vtc-cpu-pack-weights=threads=2 | FileCheck %s

// The width of a panel depends on the host.
// CHECK-LABEL: @weight
// CHECK: %[[PANELS:.*]] = vtensor.kernel copy {{.*}} startup
// CHECK: vtensor.kernel matmul {{.*}} = %[[PANELS]] :
// CHECK: by "(d0 < 256, d1 < 768) -> src0(d1 floordiv [[WIDTH:[0-9]+]], d0, d1 mod [[WIDTH]])"
func.func @weight(%x: tensor<64x256xf32>) -> tensor<64x768xf32> {
  %w = vtensor.weight "w" in "model.data" at 0 : tensor<256x768xf32>
  %zero = arith.constant dense<0.0> : tensor<64x768xf32>
  %y = linalg.matmul ins(%x, %w : tensor<64x256xf32>, tensor<256x768xf32>) outs(%zero : tensor<64x768xf32>) -> tensor<64x768xf32>
  return %y : tensor<64x768xf32>
}

// CHECK-LABEL: @argument
// CHECK-NOT: startup
func.func @argument(%x: tensor<64x256xf32>, %w: tensor<256x768xf32>) -> tensor<64x768xf32> {
  %zero = arith.constant dense<0.0> : tensor<64x768xf32>
  %y = linalg.matmul ins(%x, %w : tensor<64x256xf32>, tensor<256x768xf32>) outs(%zero : tensor<64x768xf32>) -> tensor<64x768xf32>
  return %y : tensor<64x768xf32>
}

// CHECK-LABEL: @one_row
// CHECK: vtensor.kernel copy {{.*}} startup
func.func @one_row(%x: tensor<1x768xf32>) -> tensor<1x768xf32> {
  %w = vtensor.weight "w" in "model.data" at 0 : tensor<768x768xf32>
  %zero = arith.constant dense<0.0> : tensor<1x768xf32>
  %y = linalg.matmul ins(%x, %w : tensor<1x768xf32>, tensor<768x768xf32>) outs(%zero : tensor<1x768xf32>) -> tensor<1x768xf32>
  return %y : tensor<1x768xf32>
}

// CHECK-LABEL: @five_rows
// CHECK: vtensor.kernel copy {{.*}} startup
func.func @five_rows(%x: tensor<5x768xf32>) -> tensor<5x768xf32> {
  %w = vtensor.weight "w" in "model.data" at 0 : tensor<768x768xf32>
  %zero = arith.constant dense<0.0> : tensor<5x768xf32>
  %y = linalg.matmul ins(%x, %w : tensor<5x768xf32>, tensor<768x768xf32>) outs(%zero : tensor<5x768xf32>) -> tensor<5x768xf32>
  return %y : tensor<5x768xf32>
}

// For one row, panels are not worth a second copy of the weight.
// CHECK-LABEL: @one_row_by_the_callers_weight
// CHECK-NOT: startup
func.func @one_row_by_the_callers_weight(%x: tensor<1x768xf32>) -> tensor<1x768xf32> {
  %w = vtensor.weight "w" in "" at 0 : tensor<768x768xf32>
  %zero = arith.constant dense<0.0> : tensor<1x768xf32>
  %y = linalg.matmul ins(%x, %w : tensor<1x768xf32>, tensor<768x768xf32>) outs(%zero : tensor<1x768xf32>) -> tensor<1x768xf32>
  return %y : tensor<1x768xf32>
}

// CHECK-LABEL: @one_row_by_a_shared_weight
// CHECK-NOT: startup
func.func @one_row_by_a_shared_weight(%x: tensor<1x768xf32>) -> tensor<1x768xf32> {
  %w = vtensor.weight "w" in "model.data" at 0 : tensor<768x768xf32>
  %zero = arith.constant dense<0.0> : tensor<1x768xf32>
  %y = linalg.matmul ins(%x, %w : tensor<1x768xf32>, tensor<768x768xf32>) outs(%zero : tensor<1x768xf32>) -> tensor<1x768xf32>
  %z = linalg.matmul ins(%y, %w : tensor<1x768xf32>, tensor<768x768xf32>) outs(%zero : tensor<1x768xf32>) -> tensor<1x768xf32>
  return %z : tensor<1x768xf32>
}

// CHECK-LABEL: @tied_layers
// CHECK: %[[PANELS:.*]] = vtensor.kernel copy {{.*}} startup
// CHECK: vtensor.kernel matmul {{.*}} = %[[PANELS]] :
// CHECK-NOT: startup
// CHECK: vtensor.kernel matmul {{.*}} = %[[PANELS]] :
func.func @tied_layers(%x: tensor<64x768xf32>) -> tensor<64x768xf32> {
  %w = vtensor.weight "w" in "model.data" at 0 : tensor<768x768xf32>
  %zero = arith.constant dense<0.0> : tensor<64x768xf32>
  %y = linalg.matmul ins(%x, %w : tensor<64x768xf32>, tensor<768x768xf32>) outs(%zero : tensor<64x768xf32>) -> tensor<64x768xf32>
  %z = linalg.matmul ins(%y, %w : tensor<64x768xf32>, tensor<768x768xf32>) outs(%zero : tensor<64x768xf32>) -> tensor<64x768xf32>
  return %z : tensor<64x768xf32>
}
