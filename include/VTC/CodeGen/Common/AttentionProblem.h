//===- AttentionProblem.h - An attention op as schedules see it -*- C++ -*-===//
//
// The batch dimensions and the query positions of an attention op are regrouped
// by what the keys and values really depend on. A *group* has keys and values
// of its own, and its *rows* share them. With 32 query heads over 8 cache heads
// and one query position, there are 8 groups of 4 rows, so a schedule that
// keeps a group's rows together reads each cache once.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_CODEGEN_COMMON_ATTENTIONPROBLEM_H
#define VTC_CODEGEN_COMMON_ATTENTIONPROBLEM_H

#include "VTC/CodeGen/Common/Footprint.h"
#include "VTC/CodeGen/Common/KernelEmitter.h"

namespace vtc::codegen {

class AttentionProblem {
public:
  /// Whether the sizes of a key and of a value are static, as all schedules
  /// need.
  static bool isSupported(vtensor::AttentionOp op);
  /// See SingleStep.h for the variants.
  explicit AttentionProblem(vtensor::AttentionOp op, bool isSingleStep = false);

  /// Coordinates in the query, the result or an extra.
  Coords getRowCoords(const Expr &group, const Expr &row,
                      const Expr &column) const;
  /// Coordinates in the key or the value.
  Coords getKeyCoords(const Expr &group, const Expr &key,
                      const Expr &column) const;

  /// Numbers the rows so that the heads of one query position follow each
  /// other. A tile of rows then spans as few positions as it can.
  void orderRowsByPosition();
  /// Makes a group of each head, although heads may share keys and values.
  void separateHeads();

  /// Whether `extra` is the same for all the rows of a group, or for all keys.
  bool isSharedByRows(mlir::Value extra) const;
  bool isSharedByKeys(mlir::Value extra) const;
  /// Cut the rows into runs of this length: in each, `extra` is the same.
  int64_t countRepeats(mlir::Value extra) const;
  /// Whether the keys of `operand`, the key or the value, lie next to each
  /// other in memory, and the elements of one key do not.
  static bool isTransposed(mlir::Value operand);

  /// The scores that enter the softmax, given the dot products and the elements
  /// of the extras.
  mlir::Value emitScore(KernelEmitter &e, mlir::Value dot,
                        ArrayRef<mlir::Value> extras, Lanes lanes) const;
  /// The result, given the weighted sum of values and the scalar sum of the
  /// weights.
  mlir::Value emitResult(KernelEmitter &e, mlir::Value weighted,
                         mlir::Value sum, Lanes lanes) const;

  mlir::Value query, key, value;
  SmallVector<mlir::Value> extras;
  mlir::Block *modifier;
  bool hasSoftmax;
  Expr numGroups = 1, numRows = 1, numKeys;
  /// The same if they are static, and otherwise the values to tune for.
  struct {
    int64_t groups, rows, keys;
  } typical;
  /// The product of the symbolic extents of the rows.
  Expr steps;
  /// The queries of one head to tune for.
  int64_t typicalPositions;
  /// The sizes of one key and of one value.
  int64_t depth, width;
  /// This many consecutive groups alternate in memory key by key, as the heads
  /// of a [batch, key, head, element] cache do. It divides `numGroups`.
  int64_t numInterleaved = 1;

private:
  bool isPosition(unsigned loop) const {
    return split.origins[loop] + 1 == split.oldLoops.size();
  }
  /// Sets the numbers of groups and of rows.
  void countLoops();
  /// Over the loops of `split`, and one more for the keys.
  Footprint getFootprint(mlir::Value extra) const;

  bool zeroNanRows;
  vtensor::Symbols symbols;
  LoopSplit split;
  /// Loops of `split`, outermost first.
  SmallVector<unsigned> groupLoops, rowLoops;
};

/// The arithmetic of an online softmax, on f32 scalars and vectors. A running
/// maximum starts at minus infinity and stays there while all keys are masked.
/// It may drop a NaN, which reaches the sum of the weights in any case.
class SoftmaxMath {
public:
  explicit SoftmaxMath(IndexEmitter &e) : e(e) {}

  mlir::Value getLowest(Lanes lanes = {}) const;
  mlir::Value getZero(Lanes lanes = {}) const;
  mlir::Value toF32(mlir::Value value) const;
  mlir::Value add(mlir::Value lhs, mlir::Value rhs) const;
  mlir::Value multiply(mlir::Value lhs, mlir::Value rhs) const;
  mlir::Value multiplyAdd(mlir::Value lhs, mlir::Value rhs,
                          mlir::Value addend) const;
  mlir::Value max(mlir::Value lhs, mlir::Value rhs) const;
  /// What to subtract from scores whose maximum is `max`. That is 0 if they are
  /// all minus infinity, so that their weights are 0 and not NaN.
  mlir::Value getShift(mlir::Value max) const;
  /// exp(score - shift).
  mlir::Value getWeight(mlir::Value score, mlir::Value shift) const;

private:
  IndexEmitter &e;
};

} // namespace vtc::codegen

#endif // VTC_CODEGEN_COMMON_ATTENTIONPROBLEM_H
