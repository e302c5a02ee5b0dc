//===- TileSearch.h - Choosing tiles by estimated time ----------*- C++ -*-===//
//
// A schedule lists the tilings that it can emit, and says what one block of
// each would do. The estimate only ranks them. Its constants are an A100's
// published rates and have not been fitted to measurements. A kernel may ask
// for any tiling on the list instead; see `Tiling.h`.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_LIB_CODEGEN_GPU_TILESEARCH_H
#define VTC_LIB_CODEGEN_GPU_TILESEARCH_H

#include "Schedule.h"
#include "VTC/CodeGen/Common/Tiling.h"

namespace vtc::codegen {

/// The work on one tile of the result, before it is split along k.
struct TileWork {
  int64_t tiles;
  int64_t threads;
  /// An estimate for one thread.
  int64_t registers;
  int64_t steps;
  /// Whether `tiles` or `steps` is only typical. Then k is not split, since the
  /// parts could take any amount of memory.
  bool isSymbolic;
  /// Whether k is not split for another reason.
  bool keepsWholeSums;

  // In each step:
  /// Padding included.
  int64_t multiplyAdds;
  int64_t stageBytes;
  int64_t globalBytes;
  /// Accesses to shared memory by warps, each of up to 128 bytes.
  int64_t sharedAccesses;

  // At the end:
  int64_t resultSharedBytes;
  int64_t resultElements;
};

/// How the steps of a tile are run.
struct Pipelining {
  std::string str() const;

  /// Blocks that share the tile, and the steps of each.
  int64_t parts = 0;
  int64_t steps = 0;
  int64_t stages = 0;
};

/// Keeps the best of the tilings that it is shown.
class TileSearch {
public:
  /// `operandBytes` is the size of both operands together.
  TileSearch(GPUEmitter &e, mlir::Type element, bool usesTensorCores,
             double operandBytes);

  /// Whether `work` fits the target and is the best so far, or the one that was
  /// asked for. `sizes` tell its tiling from all others.
  bool consider(const TileWork &work, ArrayRef<TileSize> sizes);
  /// Answers the kernel's request, and returns the pipelining for the best
  /// tiling; nothing if none fits.
  std::optional<Pipelining> finish();

private:
  struct Candidate {
    double cycles;
    /// A position in `tiles`.
    size_t tile;
    Pipelining pipelining;
  };

  bool isRequested(ArrayRef<TileSize> sizes, const Pipelining &plan) const;
  mlir::DictionaryAttr getAttr(const Candidate &candidate) const;
  double estimateCycles(const TileWork &work, const Pipelining &plan) const;

  vtensor::KernelOp kernel;
  /// Null unless an answer is wanted.
  mlir::DictionaryAttr request;
  GPUTarget gpu;
  double multiplyAddsPerCycle;
  double operandBytes;
  std::optional<Pipelining> best;
  double bestCycles = std::numeric_limits<double>::infinity();

  // Kept only for an answer.
  std::vector<SmallVector<TileSize>> tiles;
  std::vector<Candidate> candidates;
};

} // namespace vtc::codegen

#endif // VTC_LIB_CODEGEN_GPU_TILESEARCH_H
