//===- AttentionMatch.h - Find a softmax between products -------*- C++ -*-===//
//
// Exporters spell attention in many ways, with views and casts anywhere. So
// this does not match tensor ops. It writes one weight of the second
// product as a scalar formula of one dot product of the first, and looks for a
// softmax in that formula, where the views have become coordinates.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_LIB_DIALECT_VTENSOR_TRANSFORMS_ATTENTIONMATCH_H
#define VTC_LIB_DIALECT_VTENSOR_TRANSFORMS_ATTENTIONMATCH_H

#include "VTC/Dialect/VTensor/IR/Compute.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/PatternMatch.h"
#include "llvm/ADT/SetVector.h"

namespace vtc::vtensor {

/// The value before any changes of floating-point width.
mlir::Value stripCasts(mlir::Value value);

/// The number of points of the loops `dims`.
Expr countPoints(const Domain &loops, ArrayRef<unsigned> dims);

/// A tensor read at coordinates over a domain.
struct TensorRead {
  bool dependsOn(unsigned dim) const {
    return llvm::any_of(coords,
                        [&](const Expr &e) { return e.dependsOn(dim); });
  }
  bool operator==(const TensorRead &) const = default;

  mlir::Value tensor;
  Coords coords;
};

/// A tensor over `domain` whose elements are those of `read`.
mlir::Value createView(mlir::OpBuilder &builder, mlir::Location loc,
                       const TensorRead &read, const Domain &domain);
/// The numbers from 0 to `size`, exclusive, as i64.
mlir::Value createIota(mlir::OpBuilder &builder, mlir::Location loc,
                       const Expr &size);
bool isIota(mlir::Value tensor);

/// One attempt to pair two products. Its domain has a dimension for each
/// parallel loop of the weights, then one for the keys.
class AttentionMatch {
public:
  /// The products behind `weights`, nearest first; none unless an exponential
  /// and a reduction lie on the way.
  static SmallVector<Contraction, 0> findScoreCandidates(mlir::Value weights);
  /// A contraction that could be one of the two products.
  static std::optional<Contraction> matchProduct(mlir::Operation *op);

  AttentionMatch(const Contraction &scores, const Contraction &output,
                 bool weightsAreLhs, bool hasSoftmax = true);

  /// Leaves the IR as it is.
  mlir::LogicalResult match();
  llvm::StringRef getReason() const { return reason; }
  AttentionOp rewrite(mlir::RewriterBase &rewriter);

private:
  /// A value of the formula that comes from outside it.
  struct Extra {
    mlir::Value scalar;
    /// With no tensor, the scalar is the one coordinate itself, which is below
    /// `extent`.
    TensorRead read;
    Expr extent;
  };
  /// A value of the formula that combines `contribution` over all keys.
  struct RowReduction {
    mlir::Operation *combiner;
    mlir::Value contribution;
  };

  /// Returns null, for the tracing functions to pass on.
  mlir::Value decline(llvm::StringRef why) {
    if (reason.empty())
      reason = why;
    return {};
  }
  bool dependsOnScores(mlir::Value tensor, unsigned depth = 0);
  mlir::Value trace(mlir::Value tensor, ArrayRef<Expr> coords);
  mlir::Value traceOp(mlir::Operation *op, const Coords &coords);
  mlir::Value traceReduction(const Reduction &reduction, const Coords &coords);
  mlir::Value traceScalar(mlir::Value scalar, mlir::linalg::GenericOp op,
                          ArrayRef<Expr> loops, mlir::IRMapping &traced);
  mlir::Value addExtra(mlir::Type type, TensorRead read,
                       const Expr &extent = 0);
  mlir::Value intern(mlir::Operation *op);
  template <typename... Combiners>
  mlir::Value getContribution(mlir::Value value);
  mlir::Value matchSoftmax(mlir::Value weight);
  mlir::Value
  cloneScore(mlir::Value value, mlir::OpBuilder &builder,
             mlir::IRMapping &cloned,
             llvm::function_ref<mlir::Value(const Extra &)> addArgument);

  Contraction scores, output;
  bool weightsAreLhs, hasSoftmax;
  SmallVector<unsigned> rowLoops, columnLoops;
  Domain domain;
  unsigned keyDim;

  mlir::Block formula;
  mlir::OpBuilder builder;
  llvm::DenseMap<mlir::Value, bool> dependence;
  SmallVector<std::pair<TensorRead, mlir::Value>, 0> known;
  SmallVector<Extra, 0> extras;
  llvm::DenseMap<mlir::Value, RowReduction> reductions;
  /// The ops that the attention op replaces, producers first.
  llvm::SetVector<mlir::Operation *> replaced;
  /// The dot product, its place in the first product, and the softmax's input.
  mlir::Value dot;
  Coords dotCoords;
  mlir::Value score;
  bool zeroNanRows = false;
  /// Over the domain and one more dimension, along a head.
  TensorRead query, key, value;
  llvm::StringRef reason;
};

} // namespace vtc::vtensor

#endif // VTC_LIB_DIALECT_VTENSOR_TRANSFORMS_ATTENTIONMATCH_H
