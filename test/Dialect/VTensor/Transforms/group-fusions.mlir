// RUN: vtc-opt %s --vtc-group=small-products | FileCheck %s
// RUN: vtc-opt %s --vtc-group | not grep vtensor.inlined
// RUN: vtc-opt %s --vtc-group=small-products --vtc-commit --vtc-gpu-codegen | FileCheck %s --check-prefix=GPU

#product = {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
            iterator_types = ["parallel", "parallel", "reduction"]}
#rows = {indexing_maps = [affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (m)>], iterator_types = ["parallel", "reduction"]}
!square = tensor<32x32xf32>

// The product is a result too, so the kernel of the reduction stores it.
// CHECK-LABEL: @product_before_a_reduction
// CHECK: {vtensor.fuse, vtensor.group = 1 : i64, vtensor.inlined, vtensor.stored
// CHECK: {vtensor.group = 1 : i64, vtensor.stored
// GPU: gpu.func @vtc_reduction_0({{.*}} vtc.schedule = "tiled", vtc.tiling = "tile 16x32x
func.func @product_before_a_reduction(%x: !square, %w: !square) -> (!square, tensor<32xf32>) {
  %zero = arith.constant dense<0.0> : !square
  %p = linalg.generic #product ins(%x, %w : !square, !square) outs(%zero : !square) attrs = {vtensor.fuse} {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %0 = arith.mulf %a, %b : f32
    %1 = arith.addf %sum, %0 : f32
    linalg.yield %1 : f32
  } -> !square
  %start = arith.constant dense<0.0> : tensor<32xf32>
  %r = linalg.generic #rows ins(%p : !square) outs(%start : tensor<32xf32>) {
  ^bb0(%a: f32, %sum: f32):
    %0 = arith.addf %sum, %a : f32
    linalg.yield %0 : f32
  } -> tensor<32xf32>
  return %p, %r : !square, tensor<32xf32>
}

// CHECK-LABEL: @columns_are_no_rows
// CHECK-NOT: vtensor.inlined
func.func @columns_are_no_rows(%x: !square, %w: !square) -> tensor<32xf32> {
  %zero = arith.constant dense<0.0> : !square
  %p = linalg.generic #product ins(%x, %w : !square, !square) outs(%zero : !square) attrs = {vtensor.fuse} {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %0 = arith.mulf %a, %b : f32
    %1 = arith.addf %sum, %0 : f32
    linalg.yield %1 : f32
  } -> !square
  %t = vtensor.view %p by "(i < 32, j < 32) -> src0(j, i)" : (!square) -> !square
  %start = arith.constant dense<0.0> : tensor<32xf32>
  %r = linalg.generic #rows ins(%t : !square) outs(%start : tensor<32xf32>) {
  ^bb0(%a: f32, %sum: f32):
    %0 = arith.addf %sum, %a : f32
    linalg.yield %0 : f32
  } -> tensor<32xf32>
  return %r : tensor<32xf32>
}

#depthwise = {indexing_maps = [affine_map<(c, y, x, i, j) -> (c, y + i, x + j)>, affine_map<(c, y, x, i, j) -> (c, i, j)>, affine_map<(c, y, x, i, j) -> (c, y, x)>],
              iterator_types = ["parallel", "parallel", "parallel", "reduction", "reduction"]}
#pointwise = {indexing_maps = [affine_map<(n, y, x, c) -> (c, y, x)>, affine_map<(n, y, x, c) -> (n, c)>, affine_map<(n, y, x, c) -> (n, y, x)>],
              iterator_types = ["parallel", "parallel", "parallel", "reduction"]}
!image = tensor<32x8x8xf32>

// CHECK-LABEL: @depthwise_before_pointwise
// CHECK: {vtensor.fuse, vtensor.inlined}
// CHECK: {vtensor.group = 1 : i64, vtensor.stored
// GPU: gpu.func {{.*}} vtc.schedule = "separable"
func.func @depthwise_before_pointwise(%x: tensor<32x10x10xf32>, %filter: tensor<32x3x3xf32>, %w: !square) -> !image {
  %zero = arith.constant dense<0.0> : !image
  %d = linalg.generic #depthwise ins(%x, %filter : tensor<32x10x10xf32>, tensor<32x3x3xf32>) outs(%zero : !image) attrs = {vtensor.fuse} {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %0 = arith.mulf %a, %b : f32
    %1 = arith.addf %sum, %0 : f32
    linalg.yield %1 : f32
  } -> !image
  %y = linalg.generic #pointwise ins(%d, %w : !image, !square) outs(%zero : !image) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %0 = arith.mulf %a, %b : f32
    %1 = arith.addf %sum, %0 : f32
    linalg.yield %1 : f32
  } -> !image
  return %y : !image
}
