//===- MatmulPlan.h - How a contraction is tiled ----------------*- C++ -*-===//
//
// The register tile is `tileRows` rows of `tileVectors` vectors. At each step
// of K it loads vectors of one operand and broadcasts scalars of the other.
// Either of M and N may run along the vectors; here that side is the *columns*
// and the other the *rows*.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_LIB_CODEGEN_CPU_MATMULPLAN_H
#define VTC_LIB_CODEGEN_CPU_MATMULPLAN_H

#include "HaloTile.h"

namespace vtc::cpu {

/// A product of up to so many rows waits for memory alone.
constexpr int64_t kMaxStreamedRows = 4;

/// What a kernel may ask of outer products; see `Tiling.h`. A 0 leaves the
/// choice to the plan.
struct MatmulTiling {
  /// Nothing unless `attribute` is what `getAttr` gives for some tiling.
  static std::optional<MatmulTiling> parse(mlir::DictionaryAttr attribute);
  mlir::DictionaryAttr getAttr(mlir::MLIRContext *context) const;

  /// Whether M runs along the vectors.
  bool alongM = false;
  int64_t tileRows = 0;
  int64_t tileVectors = 0;
  /// Limits on a block, in place of those that the caches give.
  int64_t blockDepth = 0;
  int64_t blockColumns = 0;
};

struct MatmulPlan {
  /// The cheaper of the two ways round. An operand for which `isRepackable`
  /// holds is costed as if it were laid out in panels.
  static MatmulPlan get(const vtensor::Contraction &contraction,
                        const Host &host,
                        function_ref<bool(mlir::Value)> isRepackable = nullptr);
  /// Nothing if the tile does not fit the registers or the contraction.
  static std::optional<MatmulPlan> get(const vtensor::Contraction &contraction,
                                       const Host &host,
                                       const MatmulTiling &tiling);
  /// The same, for the tiling that `kernel` asks for, if any.
  static std::optional<MatmulPlan>
  getRequested(vtensor::KernelOp kernel,
               const vtensor::Contraction &contraction, const Host &host,
               function_ref<bool(mlir::Value)> isRepackable = nullptr);

  /// `tiling` with each tile that fits, the most promising first.
  SmallVector<MatmulTiling> rankTiles(const Host &host) const;

  int64_t getNumTaps() const { return y.taps.getSize() * x.taps.getSize(); }
  bool isDepthBlocked() const {
    return !depth.isStatic() || blockDepth < depth.getSize();
  }

  /// Whether the sums of a whole block wait in scratch memory.
  bool keepsBlock() const { return isDepthBlocked() || transposesResults; }
  bool hasScalarsAlongRows() const {
    return scalars.getContiguousLength(rows) >
           scalars.getContiguousLength(reduction);
  }
  Expr countRowBlocks() const { return ceilDiv(rows.getExtent(), blockRows); }
  /// Each block of rows counts as one, claimed or not.
  int64_t countTasks() const;
  /// Whether the whole depth of so many vectors fits half of the second-level
  /// cache.
  bool fitsWhole(int64_t numVectors, const Host &host) const {
    return depth.getSize() * numVectors * host.vectorBytes <= host.l2Bytes / 2;
  }
  /// Whether a tile reads each of its rows of `scalars` in place, as one run.
  bool hasStreamingScalars() const {
    return !stagesScalars && getNumTaps() == 1 && scalars.getStride(depth) == 1;
  }
  /// Whether each step of a tile finds its scalars in place, in another line.
  bool hasStridedScalars() const {
    return !stagesScalars && getNumTaps() == 1 && tileRows > 1 &&
           4 * scalars.getStride(depth).value_or(0) >= kCacheLineBytes;
  }
  /// Whether blocks are so shallow that those lines stay in the first-level
  /// cache. A small tile has no loads to spare for fetching them ahead.
  bool keepsScalarsNear(const Host &host) const {
    return hasStridedScalars() && host.vectorBytes < kCacheLineBytes &&
           4 * rows.getSize() * depth.getSize() <= host.l2Bytes;
  }
  /// The vectors that `numY` whole steps of `y` take.
  Expr countVectors(const Expr &numY, int64_t lanes) const {
    int64_t width = x.steps.getSize();
    if (flatPitch)
      return ceilDiv((numY - 1) * flatPitch + width, lanes);
    return numY * divideCeilSigned(width, lanes);
  }

  /// Gives each loop as its size and that of its blocks.
  std::string str() const;

  Operand vectors;
  Operand scalars;
  /// Asking for this gives the same plan.
  MatmulTiling tiling;

  /// The loops with a task for each step: the batch, and what is left of the
  /// columns.
  LoopGroup outer;
  LoopGroup rows;
  /// The columns. Vectors lie along `x`, and a tile may span steps of `y`.
  Axis y, x;
  /// The reduction loops other than the taps of `y` and `x`.
  LoopGroup depth;
  /// All reduction loops: `depth`, then the taps.
  LoopGroup reduction;

  /// If not 0, the steps of `y` are staged so many lanes apart, and vectors run
  /// on from one into the next. That fills them on a narrow image.
  int64_t flatPitch = 0;

  /// Whether the second-level cache holds about one tile's columns, and far
  /// from all rows.
  bool isVast = false;
  /// If not 0, a few rows read panels of so many vectors once, at the speed of
  /// memory. Each panel is a task, so that a slow core holds nobody up.
  int64_t streamedVectors = 0;

  int64_t tileRows = 1;
  int64_t tileVectors = 1;

  /// A task has so many steps of `rows`, `y` and `x`, and works through `depth`
  /// in blocks. `blockY` is 1 unless `blockX` covers `x`.
  int64_t blockRows = 1;
  int64_t blockY = 1;
  int64_t blockX = 1;
  int64_t blockDepth = 1;
  /// The number of tasks that share the depth of one block of the result.
  int64_t numSplits = 1;
  /// If not 0, so many tasks share a block of columns. Each stages it once, and
  /// then claims blocks of rows while any are left; see `Claims`.
  int64_t numClaimants = 0;

  /// Whether an operand is copied to scratch memory, or read where it is.
  bool stagesVectors = true;
  bool stagesScalars = true;
  /// Whether each tile's staged columns lie apart from the others', as a panel.
  bool stagesPanels = false;
  /// Whether a first stage copies all of `scalars`, since too many tasks would
  /// each stage the same ones.
  bool sharesScalars = false;
  /// If not 0, a tile finds its rows of `scalars` anew after so many steps, and
  /// reads them where they are. That serves concats and looked-up rows.
  int64_t scalarRun = 0;
  /// Whether `vectors` is contiguous along the depth, and not along `x`.
  bool transposesVectors = false;
  /// Whether `vectors` is laid out as the tile reads it.
  bool isInPanels = false;

  /// Whether full tiles go through the epilogue straight from their registers.
  /// Otherwise the sums of a row of tiles wait in the first-level cache.
  bool storesFromRegisters = false;
  /// Whether the result is contiguous along the rows, and not along `x`. Then
  /// the epilogue waits for the whole block, and turns it.
  bool transposesResults = false;

  /// Whether tiles fetch ahead what the next task stages, and what the next
  /// epilogue touches, so that these misses overlap with arithmetic.
  bool prefetchesVectors = false;
  bool prefetchesResults = false;
  /// The same for the next block of panels, and for the scalars of the next row
  /// of tiles.
  bool prefetchesPanels = false;
  bool prefetchesScalars = false;
  /// If not 0, each step finds its scalars so many elements on, in another
  /// line, and fetches that ahead.
  int64_t scalarStride = 0;

  /// An estimate, summed over the threads.
  double cycles = 0;
};

/// Cuts a plan into tasks, once it has its tile, its staging and its `cycles`.
void chooseBlocks(MatmulPlan &plan, const Host &host);

/// Answers the kernel's request for a tiling. `plan` is used, unless dot
/// products are.
void offerTilings(KernelBuilder &kernel,
                  const vtensor::Contraction &contraction,
                  const MatmulPlan &plan, bool isUsed);

/// Adds a stage with vectors along K, if it takes less than `cyclesToBeat`.
mlir::LogicalResult addDotProducts(KernelBuilder &kernel,
                                   const vtensor::Contraction &contraction,
                                   double cyclesToBeat);

} // namespace vtc::cpu

#endif // VTC_LIB_CODEGEN_CPU_MATMULPLAN_H
