//===- InlinedProduct.h - A product in its reader's kernel ------*- C++ -*-===//
//
// Marked `vtensor.inlined`, a product has no kernel: the one kernel that needs
// it computes it, with its epilogue. Any schedule can do that an element at a
// time. Expansion.h, Separable.h and RowProduct.h have the cases in which a
// block computes a tile of it on chip instead.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_DIALECT_VTENSOR_IR_INLINEDPRODUCT_H
#define VTC_DIALECT_VTENSOR_IR_INLINEDPRODUCT_H

#include "VTC/Dialect/VTensor/IR/Compute.h"

namespace vtc::vtensor {

/// Why two kernels cannot be one, as a clause for a report.
struct Obstacle {
  llvm::StringRef reason;
};

/// A match, or else what stood in its way.
template <typename T>
struct Matched : std::optional<T> {
  Matched(T match) : std::optional<T>(std::move(match)) {}
  Matched(Obstacle obstacle) : obstacle(obstacle.reason) {}

  llvm::StringRef obstacle;
};

/// The contraction in `kernel` that is no anchor, if it has one.
std::optional<Contraction> getInlinedProduct(KernelOp kernel);

/// Whether `conv` sums over a window, and over nothing else.
bool isDepthwise(const Contraction &conv);

/// Follows values back to a product, through views and elementwise ops, to find
/// the element of it that each point of some loops needs.
class ProductReads {
public:
  ProductReads(const Contraction &product, Domain loops)
      : product(product.op), loops(std::move(loops)) {}

  /// `coords` are over the loops.
  void addValue(mlir::Value tensor, ArrayRef<Expr> coords);
  /// Adds what the body of `op` reads at the point `coords` of its own loops.
  void addInputs(mlir::linalg::GenericOp op, ArrayRef<Expr> coords);

  /// Nothing, unless each point is shown to need exactly one element.
  std::optional<Coords> getElement() const;
  bool readsProduct(mlir::Value tensor);

private:
  mlir::Operation *product;
  Domain loops;
  llvm::DenseMap<mlir::Value, bool> readers;
  llvm::DenseMap<mlir::Value, Coords> elements;
  bool isAligned = true;
};

/// Whether any of `coords` does.
inline bool dependsOn(ArrayRef<Expr> coords, unsigned dim) {
  return llvm::any_of(coords,
                      [&](const Expr &coord) { return coord.dependsOn(dim); });
}

/// The loops of `product` at `element` of its result, and at the start of the
/// sum.
Coords getLoopsAt(const Contraction &product, ArrayRef<Expr> element);

} // namespace vtc::vtensor

#endif // VTC_DIALECT_VTENSOR_IR_INLINEDPRODUCT_H
