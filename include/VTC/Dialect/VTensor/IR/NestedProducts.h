//===- NestedProducts.h - Attention without a softmax -----------*- C++ -*-===//

#ifndef VTC_DIALECT_VTENSOR_IR_NESTEDPRODUCTS_H
#define VTC_DIALECT_VTENSOR_IR_NESTEDPRODUCTS_H

#include <cstdint>

namespace vtc::vtensor {

/// How many of the `rows` of an attention op with `no_softmax` a block takes.
inline int64_t countNestedRows(int64_t rows, int64_t multiprocessors) {
  return rows <= 32 * multiprocessors ? 32 : 64;
}

} // namespace vtc::vtensor

#endif // VTC_DIALECT_VTENSOR_IR_NESTEDPRODUCTS_H
