// RUN: vtc-opt %s --vtc-raise --vtc-nest-products | FileCheck %s
// RUN: vtc-opt %s --vtc-raise --vtc-nest-products=tf32=false | not grep vtensor.attention
// RUN: not vtc-opt %s --vtc-raise --vtc-nest-products --vtc-compile=target=cpu 2>&1 | FileCheck %s --check-prefix=CPU

// CPU: has attention without a softmax, which only a GPU takes

// CHECK-LABEL: @narrow_layers_of_many_rows
// CHECK-NOT: linalg.generic
// CHECK: vtensor.attention %arg0, {{.*}} no_softmax :
// CHECK: math.tanh
func.func @narrow_layers_of_many_rows(%x: tensor<3136x96xf32>) -> tensor<3136x96xf32> {
  %up = vtensor.weight "up" in "" at 0 : tensor<96x384xf32>
  %down = vtensor.weight "down" in "" at 0 : tensor<384x96xf32>
  %wide = arith.constant dense<0.0> : tensor<3136x384xf32>
  %narrow = arith.constant dense<0.0> : tensor<3136x96xf32>
  %0 = linalg.matmul ins(%x, %up : tensor<3136x96xf32>, tensor<96x384xf32>) outs(%wide : tensor<3136x384xf32>) -> tensor<3136x384xf32>
  %1 = math.tanh %0 : tensor<3136x384xf32>
  %2 = linalg.matmul ins(%1, %down : tensor<3136x384xf32>, tensor<384x96xf32>) outs(%narrow : tensor<3136x96xf32>) -> tensor<3136x96xf32>
  return %2 : tensor<3136x96xf32>
}

// Two blocks would do all the work.
// CHECK-LABEL: @few_rows_stay_apart
// CHECK-NOT: vtensor.attention
func.func @few_rows_stay_apart(%x: tensor<64x96xf32>) -> tensor<64x96xf32> {
  %up = vtensor.weight "up" in "" at 0 : tensor<96x384xf32>
  %down = vtensor.weight "down" in "" at 0 : tensor<384x96xf32>
  %wide = arith.constant dense<0.0> : tensor<64x384xf32>
  %narrow = arith.constant dense<0.0> : tensor<64x96xf32>
  %0 = linalg.matmul ins(%x, %up : tensor<64x96xf32>, tensor<96x384xf32>) outs(%wide : tensor<64x384xf32>) -> tensor<64x384xf32>
  %1 = math.tanh %0 : tensor<64x384xf32>
  %2 = linalg.matmul ins(%1, %down : tensor<64x384xf32>, tensor<384x96xf32>) outs(%narrow : tensor<64x96xf32>) -> tensor<64x96xf32>
  return %2 : tensor<64x96xf32>
}

// CHECK-LABEL: @wide_layers_stay_apart
// CHECK-NOT: vtensor.attention
func.func @wide_layers_stay_apart(%x: tensor<3136x256xf32>) -> tensor<3136x256xf32> {
  %up = vtensor.weight "up" in "" at 0 : tensor<256x384xf32>
  %down = vtensor.weight "down" in "" at 0 : tensor<384x256xf32>
  %wide = arith.constant dense<0.0> : tensor<3136x384xf32>
  %narrow = arith.constant dense<0.0> : tensor<3136x256xf32>
  %0 = linalg.matmul ins(%x, %up : tensor<3136x256xf32>, tensor<256x384xf32>) outs(%wide : tensor<3136x384xf32>) -> tensor<3136x384xf32>
  %1 = math.tanh %0 : tensor<3136x384xf32>
  %2 = linalg.matmul ins(%1, %down : tensor<3136x384xf32>, tensor<384x256xf32>) outs(%narrow : tensor<3136x256xf32>) -> tensor<3136x256xf32>
  return %2 : tensor<3136x256xf32>
}

// CHECK-LABEL: @a_hidden_layer_that_is_needed_stays
// CHECK-NOT: vtensor.attention
func.func @a_hidden_layer_that_is_needed_stays(%x: tensor<3136x96xf32>) -> (tensor<3136x96xf32>, tensor<3136x384xf32>) {
  %up = vtensor.weight "up" in "" at 0 : tensor<96x384xf32>
  %down = vtensor.weight "down" in "" at 0 : tensor<384x96xf32>
  %wide = arith.constant dense<0.0> : tensor<3136x384xf32>
  %narrow = arith.constant dense<0.0> : tensor<3136x96xf32>
  %0 = linalg.matmul ins(%x, %up : tensor<3136x96xf32>, tensor<96x384xf32>) outs(%wide : tensor<3136x384xf32>) -> tensor<3136x384xf32>
  %1 = math.tanh %0 : tensor<3136x384xf32>
  %2 = linalg.matmul ins(%1, %down : tensor<3136x384xf32>, tensor<384x96xf32>) outs(%narrow : tensor<3136x96xf32>) -> tensor<3136x96xf32>
  return %2, %1 : tensor<3136x96xf32>, tensor<3136x384xf32>
}
