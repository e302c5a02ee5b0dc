//===- TileSearch.cpp - Choosing tiles by estimated time ------------------===//

#include "TileSearch.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace vtc::codegen;
using llvm::divideCeilSigned;

// For one multiprocessor.
constexpr double kDeviceBytesPerCycle = 11;
constexpr double kL2BytesPerCycle = 32;

constexpr double kMemoryLatencyCycles = 800;
constexpr double kBarrierCycles = 40;
/// Starting a block and working out its addresses.
constexpr double kStartCycles = 200;
/// The epilogue of one element, for a warp that waits for each instruction.
constexpr double kEpilogueCycles = 40;
/// Splitting is for few tiles, so its scratch memory need not be large.
constexpr int64_t kMaxScratchBytes = 4 << 20;

std::string Pipelining::str() const {
  return llvm::formatv("parts {0}, steps {1}, stages {2}", parts, steps,
                       stages);
}

TileSearch::TileSearch(GPUEmitter &e, Type element, bool usesTensorCores,
                       double operandBytes)
    : kernel(e.getKernel()),
      // No tiling suits both variants, and a request is for the general one.
      request(e.isSingleStep() ? nullptr : getRequestedTiling(kernel)),
      gpu(e.getGPU()), multiplyAddsPerCycle(!usesTensorCores  ? 64
                                            : element.isF32() ? 512
                                                              : 1024),
      operandBytes(operandBytes) {}

static int64_t getSharedBytes(const TileWork &work, const Pipelining &plan) {
  // Each of the two operands starts on a multiple of 128 bytes.
  return std::max(plan.stages * work.stageBytes + 256, work.resultSharedBytes);
}

double TileSearch::estimateCycles(const TileWork &work,
                                  const Pipelining &plan) const {
  int64_t allBlocks = work.tiles * plan.parts;
  int64_t blocks = divideCeilSigned(allBlocks, gpu.multiprocessors);
  int64_t resident = gpu.getResidentBlocks(work.threads, work.registers,
                                           getSharedBytes(work, plan));

  // The cycles for which a block occupies its multiprocessor, and the memory.
  double arithmetic = work.multiplyAdds / multiplyAddsPerCycle;
  double shared = work.sharedAccesses + work.stageBytes / 128.0;
  double cache = work.globalBytes / kL2BytesPerCycle;
  double step = std::max({arithmetic, shared, cache}) +
                0.1 * (arithmetic + shared + cache) + kBarrierCycles;
  double resultBytes = 4.0 * work.resultElements;
  double ending =
      work.resultSharedBytes / 64.0 + resultBytes / kL2BytesPerCycle;
  double rate = kDeviceBytesPerCycle * gpu.multiprocessors /
                std::min(allBlocks, gpu.multiprocessors);
  double reading = operandBytes / allBlocks / rate;
  double writing = resultBytes / plan.parts / rate;
  double busy = blocks * (kStartCycles + plan.steps * step + ending);
  double device = (operandBytes + work.tiles * resultBytes) /
                  (gpu.multiprocessors * kDeviceBytesPerCycle);

  // A block's own phases follow each other, and only other resident blocks can
  // fill the gaps. A warp issues an access every few cycles, to one of four
  // tensor cores.
  double warps = work.threads / static_cast<double>(kWarpSize);
  double computing =
      plan.steps * std::max(step, 4 * arithmetic / std::min(warps, 4.0) +
                                      4 * shared / warps);
  double loop =
      plan.steps <= plan.stages
          ? reading + computing
          : reading / plan.steps + std::max({reading, computing,
                                             plan.steps * kMemoryLatencyCycles /
                                                 (plan.stages - 1)});
  double storing = std::max(
      {ending, writing, kEpilogueCycles * work.resultElements / work.threads});
  double waiting = divideCeilSigned(blocks, resident) *
                   (2 * kMemoryLatencyCycles + loop + storing);

  // The last block to arrive works alone, after the others.
  double joining = plan.parts == 1
                       ? 0
                       : 3 * kMemoryLatencyCycles +
                             plan.parts * resultBytes / kL2BytesPerCycle;
  return std::max({busy, device, waiting}) + 0.2 * (busy + waiting) + joining;
}

static SmallVector<TileSize, 10> withPipelining(ArrayRef<TileSize> sizes,
                                                const Pipelining &plan) {
  SmallVector<TileSize, 10> all(sizes);
  all.append({{"parts", plan.parts}, {"stages", plan.stages}});
  return all;
}

bool TileSearch::isRequested(ArrayRef<TileSize> sizes,
                             const Pipelining &plan) const {
  SmallVector<TileSize, 10> all = withPipelining(sizes, plan);
  return request.size() == all.size() &&
         llvm::all_of(all, [&](const TileSize &size) {
           return getTileSize(request, size.first) == size.second;
         });
}

DictionaryAttr TileSearch::getAttr(const Candidate &candidate) const {
  return getTilingAttr(
      request.getContext(),
      withPipelining(tiles[candidate.tile], candidate.pipelining));
}

bool TileSearch::consider(const TileWork &work, ArrayRef<TileSize> sizes) {
  if (request)
    tiles.emplace_back(sizes);
  bool isBest = false;
  for (int64_t parts : {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64}) {
    if (parts > 1 &&
        (work.isSymbolic || work.keepsWholeSums || parts > work.steps ||
         work.tiles >= 2 * gpu.multiprocessors ||
         work.tiles * parts * work.resultElements * 4 > kMaxScratchBytes))
      break;
    int64_t steps = divideCeilSigned(work.steps, parts);
    for (int64_t stages : {2, 3, 4}) {
      Pipelining plan{divideCeilSigned(work.steps, steps), steps,
                      work.isSymbolic ? stages : std::min(stages, steps)};
      if (getSharedBytes(work, plan) > gpu.sharedMemoryBytes)
        break;
      double cycles = estimateCycles(work, plan);
      if (request) {
        if (isRequested(sizes, plan))
          cycles = 0;
        candidates.push_back({cycles, tiles.size() - 1, plan});
      }
      if (cycles < bestCycles) {
        bestCycles = cycles;
        best = plan;
        isBest = true;
      }
    }
  }
  return isBest;
}

std::optional<Pipelining> TileSearch::finish() {
  if (candidates.empty())
    return best;
  // Among equals the first was taken, as it is here.
  llvm::sort(candidates, [](const Candidate &a, const Candidate &b) {
    return std::tie(a.cycles, a.tile, a.pipelining.parts, a.pipelining.stages) <
           std::tie(b.cycles, b.tile, b.pipelining.parts, b.pipelining.stages);
  });

  // The next best tiles, and other ways to run the best.
  constexpr unsigned kNumTiles = 8, kNumPipelinings = 4;
  SetVector<Attribute> tilings;
  DenseSet<size_t> offeredTiles;
  unsigned pipelinings = 0;
  for (const Candidate &candidate : candidates) {
    if (candidate.tile == candidates.front().tile) {
      if (pipelinings <= kNumPipelinings)
        pipelinings += tilings.insert(getAttr(candidate));
    } else if (offeredTiles.size() < kNumTiles &&
               offeredTiles.insert(candidate.tile).second) {
      tilings.insert(getAttr(candidate));
    }
  }
  answerTilingRequest(kernel, tilings.getArrayRef());
  return best;
}
