//===- Attention.cpp - Online-softmax attention on the CPU ----------------===//
//
// A task takes a tile of rows through a range of keys, a block at a time:
// scores, then weights, then the weighted sum of values.
//
// With many rows, each block of keys and values is packed and reused. With few,
// as in decoding, the time goes into reading them, so they are used in place
// and in the order in which they lie in memory. If that leaves too few tasks,
// the keys are split, and a second stage merges the parts.
//
//===----------------------------------------------------------------------===//

#include "Operand.h"
#include "Prefetch.h"

#include "VTC/CodeGen/Common/AttentionProblem.h"
#include "VTC/CodeGen/Common/LoopNest.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::cpu;
using codegen::AttentionProblem;
using codegen::getLargestDivisor;
using codegen::SoftmaxMath;
using llvm::divideCeilSigned;

/// Up to this many rows, packing costs more than it saves.
static constexpr int64_t kMaxStreamingRows = 12;
/// How many runs of memory a streaming product reads at once.
static constexpr int64_t kStreams = 8;

namespace {

struct Tiling {
  Tiling(const AttentionProblem &problem, const Host &host);

  bool packs;
  bool keysAreTransposed;
  /// The groups and the rows of a task, and the rows of a register tile.
  int64_t groups = 1, rows, rowStep;
  int64_t keyBlock, numSplits;
  Expr numRowTiles;
  /// The sizes of a key and of a value, in whole vectors.
  int64_t depth, width;
};

/// What one split of the keys knows about each row: `Tiling::width` weighted
/// sums, then the maximum and the sum of the weights.
struct Partials {
  Partials(const AttentionProblem &problem, const Tiling &tiling)
      : problem(problem), numSplits(tiling.numSplits), max(tiling.width),
        sum(max + 1), stride(roundUp(sum + 1, kCacheLineBytes / 4)) {}

  Expr getSizeBytes() const {
    return problem.numGroups * problem.numRows * numSplits * stride * 4;
  }
  Expr locate(const Expr &group, const Expr &row, const Expr &split) const {
    return ((group * problem.numRows + row) * numSplits + split) * stride;
  }

  const AttentionProblem &problem;
  int64_t numSplits, max, sum, stride;
};

/// A row-major f32 matrix in the task's own memory.
struct Matrix {
  Matrix() = default;
  Matrix(Stage &e, int64_t rows, int64_t stride)
      : e(&e), base(e.allocateThreadScratch(rows * stride * 4)),
        stride(stride) {}

  Value load(const Expr &row, const Expr &column, Lanes lanes = {}) const {
    return e->loadAt(base, row * stride + column,
                     lanes.getType(e->getBuilder().getF32Type()));
  }
  void store(const Expr &row, const Expr &column, Value value) const {
    e->storeAt(base, row * stride + column, value);
  }

  Stage *e = nullptr;
  Value base;
  int64_t stride = 0;
};

class AttentionTask {
public:
  AttentionTask(Stage &e, const AttentionProblem &problem, const Tiling &tiling,
                const Expr &groupTile, const Expr &rowTile);

  void accumulate(const Expr &split);
  void storeResults();
  void storePartials(const Partials &partials, Value memory, const Expr &split);

private:
  using Values = Stage::Values;
  /// Gives a vector of the right operand, and may prefetch what follows it.
  using VectorFn =
      llvm::function_ref<Value(Expr k, Expr column, bool prefetch)>;

  void
  forEachRow(llvm::function_ref<void(Expr slot, Expr group, Expr row)> body);
  void initialize();
  void processBlock(const Expr &first, bool isFull);
  /// The steps of `step` keys that cover those of the block that exist.
  Expr countKeySteps(int64_t step) const {
    return isFullBlock ? tiling.keyBlock / step
                       : ceilDiv(problem.numKeys.mod(tiling.keyBlock), step);
  }
  Value read(Value operand, const Expr &group, const Expr &key,
             const Expr &column, Lanes along, const Expr &prefetchBytes = 0);
  Expr getLookahead(Value operand, const Expr &group, const Expr &key,
                    const Expr &column, int64_t keyStep) const;
  void multiply(const Matrix &result, const Matrix &lhs, const Expr &group,
                const Expr &firstK, int64_t numK, int64_t columns,
                bool accumulates, Type stored, VectorFn getRhs);
  void scoreByDotProducts();
  void scoreTransposedKeys();
  void scorePackedKeys();
  void finishScores();
  void updateWeights();
  void addStreamedValues();
  void addPackedValues();
  Value getSum(const Expr &slot) const {
    return e.create<vector::ReductionOp>(vector::CombiningKind::ADD,
                                         sums.load(slot, 0, lanes),
                                         arith::FastMathFlags::reassoc);
  }

  Stage &e;
  const AttentionProblem &problem;
  const Tiling &tiling;
  SoftmaxMath math;
  Lanes lanes;
  Expr firstGroup, firstRow;
  /// Each has a row, or *slot*, for each row of each group of the task.
  Matrix queries, scores, weighted, sums;
  /// One number for each slot: its greatest score before the block and after
  /// it, and the factor that this puts on what it has gathered.
  Matrix maxima, newMaxima, scales;
  Matrix packedKeys, packedValues;
  /// The block being emitted, and whether all its keys are known to exist.
  Expr firstKey;
  bool isFullBlock = false;
};

} // namespace

Tiling::Tiling(const AttentionProblem &problem, const Host &host)
    : packs(problem.numRows.hasSymbol() ||
            problem.typical.rows > kMaxStreamingRows),
      keysAreTransposed(AttentionProblem::isTransposed(problem.key)) {
  auto [numGroups, numRows, numKeys] = problem.typical;
  int64_t lanes = host.getNumLanes();
  depth = roundUp(problem.depth, lanes);
  width = roundUp(problem.width, lanes);
  int64_t slotBytes = (depth + width) * 4;
  int64_t numTasks =
      host.getNumTasks(numGroups * numKeys * std::max<int64_t>(numRows, 8) *
                       slotBytes / (2 * host.vectorBytes));

  if (packs) {
    // Each tile packs the keys anew, so tiles shrink only to feed the threads.
    rowStep = 6;
    // Each block costs each row a sum over lanes, and a ragged one is wasted.
    constexpr int64_t kMaxKeyBlock = 256;
    keyBlock =
        problem.numKeys.hasSymbol()
            ? kMaxKeyBlock / 4
            : getEvenBlock(std::max<int64_t>(numKeys, 1),
                           std::clamp<int64_t>(host.l2Bytes / 8 / slotBytes, 64,
                                               kMaxKeyBlock),
                           lanes);
    int64_t most = std::clamp<int64_t>(host.l2Bytes / 4 / slotBytes, 24, 192);
    int64_t tiles = std::max(divideCeilSigned(numRows, most),
                             std::min(divideCeilSigned(numTasks, numGroups),
                                      divideCeilSigned(numRows, int64_t(48))));
    rows = roundUp(divideCeilSigned(numRows, tiles), rowStep);
  } else {
    rowStep = std::min<int64_t>(llvm::PowerOf2Ceil(numRows), 4);
    rows = roundUp(numRows, rowStep);
    keyBlock = keysAreTransposed ? 512 : 128;
    groups = getLargestDivisor(problem.numInterleaved,
                               host.l2Bytes / 8 / (rows * slotBytes));
  }
  numRowTiles = ceilDiv(problem.numRows, rows);
  keyBlock = std::min(keyBlock, roundUp(std::max<int64_t>(numKeys, 1),
                                        std::max(lanes, kStreams)));

  // The parts of an unknown number of rows could take any amount of memory.
  int64_t numBlocks = std::max<int64_t>(divideCeilSigned(numKeys, keyBlock), 1);
  int64_t wanted =
      numRowTiles.hasSymbol()
          ? 1
          : divideCeilSigned(numTasks, numGroups / groups *
                                           numRowTiles.getConstantTerm());
  numSplits = divideCeilSigned(numBlocks, divideCeilSigned(numBlocks, wanted));
}

AttentionTask::AttentionTask(Stage &e, const AttentionProblem &problem,
                             const Tiling &tiling, const Expr &groupTile,
                             const Expr &rowTile)
    : e(e), problem(problem), tiling(tiling), math(e),
      lanes(e.getLanes(e.getHost().getNumLanes())),
      firstGroup(groupTile * tiling.groups), firstRow(rowTile * tiling.rows) {
  // A line of padding keeps the rows of a register tile in different sets.
  int64_t slots = tiling.groups * tiling.rows, padding = kCacheLineBytes / 4;
  queries = Matrix(e, slots, tiling.depth);
  scores = Matrix(e, slots, tiling.keyBlock + padding);
  weighted = Matrix(e, slots, tiling.width);
  for (Matrix *matrix : {&maxima, &newMaxima, &scales})
    *matrix = Matrix(e, roundUp(slots, lanes.count), 1);
  sums = Matrix(e, slots, lanes.count);
  if (tiling.packs) {
    packedKeys = Matrix(e, tiling.depth, tiling.keyBlock + padding);
    packedValues = Matrix(e, tiling.keyBlock, tiling.width + padding);
  }
}

/// Leaves out the slots that only fill up a register tile.
void AttentionTask::forEachRow(
    llvm::function_ref<void(Expr slot, Expr group, Expr row)> body) {
  e.forEach(tiling.groups, [&](Expr group) {
    e.forEach(
        std::min(tiling.rows, problem.numRows.asConstant().value_or(INT64_MAX)),
        [&](Expr row) {
          e.ifThen({lessThan(firstRow + row, problem.numRows)}, [&] {
            body(group * tiling.rows + row, firstGroup + group, firstRow + row);
          });
        });
  });
}

void AttentionTask::initialize() {
  e.forEach(tiling.groups * tiling.rows, [&](Expr slot) {
    maxima.store(slot, 0, math.getLowest());
    for (const Matrix *matrix : {&queries, &weighted, &sums})
      e.forEach(matrix->stride / lanes.count, [&](Expr step) {
        matrix->store(slot, step * lanes.count, math.getZero(lanes));
      });
  });
  forEachRow([&](Expr slot, Expr group, Expr row) {
    e.forEach(tiling.depth / lanes.count, [&](Expr step) {
      Expr column = step * lanes.count + lanes.getIndex();
      queries.store(slot, step * lanes.count,
                    math.toF32(e.evaluate(
                        problem.query, problem.getRowCoords(group, row, column),
                        lanes, {lessThan(column, problem.depth)})));
    });
  });
}

/// Reads a key or a value of the block, as f32, with zeros past its edges.
Value AttentionTask::read(Value operand, const Expr &group, const Expr &key,
                          const Expr &column, Lanes along,
                          const Expr &prefetchBytes) {
  Coords coords =
      problem.getKeyCoords(firstGroup + group, firstKey + key, column);
  Guard inside = {
      lessThan(column, operand == problem.key ? problem.depth : problem.width)};
  if (!isFullBlock)
    inside.push_back(lessThan(firstKey + key, problem.numKeys));
  if (prefetchBytes != 0 && isFullBlock)
    if (auto address = e.tryGetAddress(operand, coords, along, inside))
      prefetch(e, address->pointer, prefetchBytes);
  return math.toF32(e.evaluate(operand, coords, along, inside));
}

/// The bytes between steps along the dimension `fromEnd` of `operand`, or 0 if
/// that is not strided.
static int64_t getStrideBytes(Value operand, unsigned fromEnd) {
  auto footprint = codegen::Footprint::ofValue(operand);
  if (footprint.getAccesses().size() != 1)
    return 0;
  int64_t stride = footprint.getAccesses().front().offset.getCoefficient(
                       vtensor::getDomain(operand).getRank() - fromEnd) *
                   vtensor::getElementBytes(operand.getType());
  return stride > 0 && stride <= (1 << 20) ? stride : 0;
}

/// How far ahead of a load to prefetch, in chunks of `kStreams` such steps.
static int64_t getPrefetchBytes(int64_t stride) {
  return stride ? roundUp(4096, stride * kStreams) : 0;
}

/// How far ahead to prefetch from the line that starts at `column`, where
/// `keyStep` keys are read side by side.
Expr AttentionTask::getLookahead(Value operand, const Expr &group,
                                 const Expr &key, const Expr &column,
                                 int64_t keyStep) const {
  int64_t size = vtensor::getElementBytes(operand.getType());
  int64_t bytes =
      size * (operand == problem.key ? problem.depth : problem.width);
  int64_t stride = getStrideBytes(operand, 2);
  if (!stride || stride != bytes * tiling.groups ||
      bytes % kCacheLineBytes != 0)
    return getPrefetchBytes(stride);
  return Sweep{stride, keyStep, tiling.keyBlock}.getDistance(
      key, group * bytes + column * size);
}

/// For the slots of `group`, multiplies columns [firstK, firstK + numK) of
/// `lhs` by those rows of a matrix whose elements are `stored` in memory.
void AttentionTask::multiply(const Matrix &result, const Matrix &lhs,
                             const Expr &group, const Expr &firstK,
                             int64_t numK, int64_t columns, bool accumulates,
                             Type stored, VectorFn getRhs) {
  int64_t vectorBytes = lanes.count * vtensor::getElementBytes(stored);
  auto emitTile = [&](const Expr &column, int64_t vectors) {
    e.forEach(tiling.rows / tiling.rowStep, [&](Expr step) {
      Expr slot = group * tiling.rows + step * tiling.rowStep;
      Values tile;
      for (int64_t v = 0; v < vectors; ++v)
        for (int64_t r = 0; r < tiling.rowStep; ++r)
          tile.push_back(
              accumulates
                  ? result.load(slot + r, column + v * lanes.count, lanes)
                  : math.getZero(lanes));
      tile = e.fold(numK, tile, [&](Expr k, ValueRange old) {
        Values rhs, next(old);
        for (int64_t v = 0; v < vectors; ++v)
          rhs.push_back(getRhs(firstK + k,
                               column + v * lanes.count + lanes.getIndex(),
                               v * vectorBytes % kCacheLineBytes == 0));
        for (int64_t r = 0; r < tiling.rowStep; ++r) {
          Value factor = e.broadcast(lhs.load(slot + r, firstK + k), lanes);
          for (int64_t v = 0; v < vectors; ++v) {
            Value &sum = next[v * tiling.rowStep + r];
            sum = math.multiplyAdd(factor, rhs[v], sum);
          }
        }
        return next;
      });
      for (auto [i, sum] : llvm::enumerate(tile))
        result.store(slot + i % tiling.rowStep,
                     column + i / tiling.rowStep * lanes.count, sum);
    });
  };
  int64_t vectors = std::min<int64_t>(
      llvm::bit_floor<uint64_t>((e.getHost().numVectorRegisters - 1) /
                                (tiling.rowStep + 1)),
      8);
  int64_t tileColumns = vectors * lanes.count;
  e.forEach(columns / tileColumns,
            [&](Expr tile) { emitTile(tile * tileColumns, vectors); });
  if (int64_t rest = columns % tileColumns)
    emitTile(columns - rest, divideCeilSigned(rest, lanes.count));
}

/// Takes as many dot products at once as there are lanes, so that one tree of
/// shuffles sums them all.
void AttentionTask::scoreByDotProducts() {
  int64_t keyStep = lanes.count / tiling.rowStep;
  int64_t line = std::max(kCacheLineBytes /
                              vtensor::getElementBytes(problem.key.getType()),
                          lanes.count);
  auto emitTile = [&](const Expr &key, const Expr &group, const Expr &slot) {
    auto addColumns = [&](const Expr &first, int64_t count, Values dots) {
      for (int64_t offset = 0; offset < count; offset += lanes.count) {
        Values rows;
        for (int64_t r = 0; r < tiling.rowStep; ++r)
          rows.push_back(queries.load(slot + r, first + offset, lanes));
        for (int64_t k = 0; k < keyStep; ++k) {
          Value part = read(problem.key, group, key + k,
                            first + offset + lanes.getIndex(), lanes,
                            offset ? 0
                                   : getLookahead(problem.key, group, key + k,
                                                  first, keyStep));
          for (auto [r, row] : llvm::enumerate(rows))
            dots[r * keyStep + k] =
                math.multiplyAdd(row, part, dots[r * keyStep + k]);
        }
      }
      return dots;
    };
    Values dots =
        e.fold(problem.depth / line, Values(lanes.count, math.getZero(lanes)),
               [&](Expr step, ValueRange old) {
                 return addColumns(step * line, line, old);
               });
    dots = addColumns(problem.depth / line * line, problem.depth % line, dots);
    for (int64_t distance = 1; distance < lanes.count; distance *= 2)
      for (int64_t i = 0; i < lanes.count; i += 2 * distance) {
        e.exchange(dots[i], dots[i + distance], distance);
        dots[i] = math.add(dots[i], dots[i + distance]);
      }
    for (int64_t r = 0; r < tiling.rowStep; ++r)
      scores.store(
          slot + r, key,
          e.create<vector::ShuffleOp>(
              dots[0], dots[0],
              llvm::to_vector(llvm::seq(r * keyStep, (r + 1) * keyStep))));
  };
  e.forEach(countKeySteps(keyStep), [&](Expr key) {
    e.forEach(tiling.groups, [&](Expr group) {
      e.forEach(tiling.rows / tiling.rowStep, [&](Expr step) {
        emitTile(key * keyStep, group,
                 group * tiling.rows + step * tiling.rowStep);
      });
    });
  });
}

void AttentionTask::scoreTransposedKeys() {
  int64_t ahead = getPrefetchBytes(getStrideBytes(problem.key, 1));
  e.forEach(tiling.groups, [&](Expr group) {
    auto addChunk = [&](const Expr &first, int64_t count, bool accumulates) {
      multiply(scores, queries, group, first, count, tiling.keyBlock,
               accumulates, problem.key.getType(),
               [&](Expr column, Expr key, bool prefetch) {
                 return read(problem.key, group, key, column, lanes,
                             prefetch ? ahead : 0);
               });
    };
    int64_t rest = (problem.depth - 1) % kStreams + 1;
    addChunk(0, rest, /*accumulates=*/false);
    e.forEach((problem.depth - rest) / kStreams, [&](Expr chunk) {
      addChunk(chunk * kStreams + rest, kStreams, /*accumulates=*/true);
    });
  });
}

void AttentionTask::scorePackedKeys() {
  e.forEach(tiling.keyBlock / lanes.count, [&](Expr keyStep) {
    Expr key = keyStep * lanes.count;
    if (tiling.keysAreTransposed)
      return e.forEach(problem.depth, [&](Expr column) {
        packedKeys.store(
            column, key,
            read(problem.key, 0, key + lanes.getIndex(), column, lanes));
      });
    e.forEach(tiling.depth / lanes.count, [&](Expr step) {
      Expr column = step * lanes.count;
      Values square;
      for (int64_t k = 0; k < lanes.count; ++k)
        square.push_back(
            read(problem.key, 0, key + k, column + lanes.getIndex(), lanes));
      e.transpose(square);
      for (auto [i, vector] : llvm::enumerate(square))
        packedKeys.store(column + i, key, vector);
    });
  });
  multiply(scores, queries, 0, 0, problem.depth, tiling.keyBlock,
           /*accumulates=*/false, e.getBuilder().getF32Type(),
           [&](Expr column, Expr key, bool) {
             return packedKeys.load(column, key - lanes.getIndex(), lanes);
           });
}

/// Turns the dot products into scores, and finds each row's new maximum.
void AttentionTask::finishScores() {
  int64_t steps = tiling.keyBlock / lanes.count;
  forEachRow([&](Expr slot, Expr group, Expr row) {
    Values max = e.fold(
        steps, e.broadcast(maxima.load(slot, 0), lanes),
        [&](Expr step, ValueRange old) {
          Expr key = firstKey + step * lanes.count + lanes.getIndex();
          Guard inside;
          if (!isFullBlock)
            inside.push_back(lessThan(key, problem.numKeys));
          Values extras = llvm::map_to_vector(problem.extras, [&](Value extra) {
            return e.evaluate(extra, problem.getRowCoords(group, row, key),
                              lanes, inside);
          });
          Value score = problem.emitScore(
              e, scores.load(slot, step * lanes.count, lanes), extras, lanes);
          if (!isFullBlock)
            score = e.create<arith::SelectOp>(e.emitGuard(inside, lanes), score,
                                              math.getLowest(lanes));
          scores.store(slot, step * lanes.count, score);
          return Values{math.max(old[0], score)};
        });
    for (int64_t distance = lanes.count / 2; distance; distance /= 2) {
      Value other = max[0];
      e.exchange(max[0], other, distance);
      max[0] = math.max(max[0], other);
    }
    newMaxima.store(slot, 0, e.create<vector::ExtractOp>(max[0], 0));
  });
}

/// Turns the scores into weights relative to each row's new maximum, and
/// rescales what the row has gathered so far.
void AttentionTask::updateWeights() {
  int64_t steps = tiling.keyBlock / lanes.count;
  e.forEach(divideCeilSigned(tiling.groups * tiling.rows, lanes.count),
            [&](Expr step) {
              Expr slot = step * lanes.count;
              Value max = newMaxima.load(slot, 0, lanes);
              scales.store(slot, 0,
                           math.getWeight(maxima.load(slot, 0, lanes),
                                          math.getShift(max)));
              maxima.store(slot, 0, max);
            });
  forEachRow([&](Expr slot, Expr, Expr) {
    Value scale = e.broadcast(scales.load(slot, 0), lanes);
    Value shift = math.getShift(e.broadcast(maxima.load(slot, 0), lanes));
    Values sum = e.fold(steps, math.multiply(sums.load(slot, 0, lanes), scale),
                        [&](Expr step, ValueRange old) {
                          Expr key = step * lanes.count;
                          Value weight = math.getWeight(
                              scores.load(slot, key, lanes), shift);
                          scores.store(slot, key, weight);
                          return Values{math.add(old[0], weight)};
                        });
    sums.store(slot, 0, sum[0]);
    e.forEach(tiling.width / lanes.count, [&](Expr step) {
      Expr column = step * lanes.count;
      weighted.store(slot, column,
                     math.multiply(weighted.load(slot, column, lanes), scale));
    });
  });
}

void AttentionTask::addStreamedValues() {
  e.forEach(countKeySteps(kStreams), [&](Expr chunk) {
    e.forEach(tiling.groups, [&](Expr group) {
      multiply(weighted, scores, group, chunk * kStreams, kStreams,
               problem.width, /*accumulates=*/true, problem.value.getType(),
               [&](Expr key, Expr column, bool prefetch) {
                 return read(problem.value, group, key, column, lanes,
                             prefetch ? getLookahead(problem.value, group, key,
                                                     column - lanes.getIndex(),
                                                     kStreams)
                                      : 0);
               });
    });
  });
}

void AttentionTask::addPackedValues() {
  e.forEach(tiling.keyBlock, [&](Expr key) {
    e.forEach(tiling.width / lanes.count, [&](Expr step) {
      Expr column = step * lanes.count;
      packedValues.store(
          key, column,
          read(problem.value, 0, key, column + lanes.getIndex(), lanes));
    });
  });
  Expr rest = problem.numKeys.mod(tiling.keyBlock);
  multiply(weighted, scores, 0, 0,
           isFullBlock ? tiling.keyBlock
                       : rest.asConstant().value_or(tiling.keyBlock),
           tiling.width,
           /*accumulates=*/true, e.getBuilder().getF32Type(),
           [&](Expr key, Expr column, bool) {
             return packedValues.load(key, column - lanes.getIndex(), lanes);
           });
}

void AttentionTask::processBlock(const Expr &first, bool isFull) {
  firstKey = first;
  isFullBlock = isFull;
  if (tiling.packs)
    scorePackedKeys();
  else if (tiling.keysAreTransposed)
    scoreTransposedKeys();
  else
    scoreByDotProducts();
  finishScores();
  updateWeights();
  if (tiling.packs)
    addPackedValues();
  else
    addStreamedValues();
}

void AttentionTask::accumulate(const Expr &split) {
  initialize();
  // Only the last block can be ragged, so only its code checks the keys.
  Expr numFull = problem.numKeys.floorDiv(tiling.keyBlock);
  codegen::forEachInShare(
      e, split, tiling.numSplits, ceilDiv(problem.numKeys, tiling.keyBlock),
      [&](Expr block) {
        e.ifThen({lessThan(block, numFull)}, [&] {
          processBlock(block * tiling.keyBlock, /*isFull=*/true);
        });
      });
  e.ifThen({split - (tiling.numSplits - 1),
            problem.numKeys.mod(tiling.keyBlock) - 1},
           [&] { processBlock(numFull * tiling.keyBlock, /*isFull=*/false); });
}

void AttentionTask::storeResults() {
  forEachRow([&](Expr slot, Expr group, Expr row) {
    Value sum = getSum(slot);
    e.forEach(tiling.width / lanes.count, [&](Expr step) {
      Expr column = step * lanes.count + lanes.getIndex();
      e.store(problem.getRowCoords(group, row, column), lanes,
              {lessThan(column, problem.width)},
              problem.emitResult(e,
                                 weighted.load(slot, step * lanes.count, lanes),
                                 sum, lanes));
    });
  });
}

void AttentionTask::storePartials(const Partials &partials, Value memory,
                                  const Expr &split) {
  forEachRow([&](Expr slot, Expr group, Expr row) {
    Expr part = partials.locate(group, row, split);
    e.storeAt(memory, part + partials.max, maxima.load(slot, 0));
    e.storeAt(memory, part + partials.sum, getSum(slot));
    e.forEach(tiling.width / lanes.count, [&](Expr step) {
      Expr column = step * lanes.count;
      e.storeAt(memory, part + column, weighted.load(slot, column, lanes));
    });
  });
}

/// Merges the parts of one row, in the order of their keys, and stores it.
static void mergeRow(Stage &e, const Partials &partials, Value memory,
                     const Expr &group, const Expr &row) {
  using Values = Stage::Values;
  const AttentionProblem &problem = partials.problem;
  SoftmaxMath math(e);
  Lanes lanes = e.getLanes(e.getHost().getNumLanes());
  auto load = [&](const Expr &split, const Expr &offset, Lanes along = {}) {
    return e.loadAt(memory, partials.locate(group, row, split) + offset,
                    along.getType(e.getBuilder().getF32Type()));
  };
  auto reduce = [&](Value init, llvm::function_ref<Value(Expr, Value)> add) {
    return e.fold(partials.numSplits, init, [&](Expr split, ValueRange old) {
      return Values{add(split, old[0])};
    })[0];
  };

  Value shift =
      math.getShift(reduce(math.getLowest(), [&](Expr split, Value max) {
        return math.max(max, load(split, partials.max));
      }));
  Matrix scales(e, partials.numSplits, 1);
  Value sum = reduce(math.getZero(), [&](Expr split, Value sum) {
    Value scale = math.getWeight(load(split, partials.max), shift);
    scales.store(split, 0, scale);
    return math.multiplyAdd(scale, load(split, partials.sum), sum);
  });
  e.forEach(divideCeilSigned(problem.width, lanes.count), [&](Expr step) {
    Value weighted = reduce(math.getZero(lanes), [&](Expr split, Value sum) {
      return math.multiplyAdd(e.broadcast(scales.load(split, 0), lanes),
                              load(split, step * lanes.count, lanes), sum);
    });
    Expr column = step * lanes.count + lanes.getIndex();
    e.store(problem.getRowCoords(group, row, column), lanes,
            {lessThan(column, problem.width)},
            problem.emitResult(e, weighted, sum, lanes));
  });
}

static void addStages(KernelBuilder &kernel, const AttentionProblem &problem) {
  Tiling tiling(problem, kernel.getHost());
  Partials partials(problem, tiling);
  bool isSplit = tiling.numSplits > 1;
  Expr offset =
      isSplit ? kernel.allocateSharedScratch(partials.getSizeBytes()) : 0;

  kernel.addStage({problem.numGroups.floorDiv(tiling.groups), tiling.numSplits,
                   tiling.numRowTiles},
                  [&](Stage &e, ArrayRef<Expr> point) {
                    AttentionTask task(e, problem, tiling, point[0], point[2]);
                    task.accumulate(point[1]);
                    if (isSplit)
                      task.storePartials(partials, e.getSharedScratch(offset),
                                         point[1]);
                    else
                      task.storeResults();
                  });
  if (isSplit)
    kernel.addStage({problem.numGroups}, [&](Stage &e, ArrayRef<Expr> point) {
      e.forEach(problem.numRows, [&](Expr row) {
        mergeRow(e, partials, e.getSharedScratch(offset), point[0], row);
      });
    });
}

LogicalResult cpu::emitAttention(KernelBuilder &kernel) {
  auto op = dyn_cast<vtensor::AttentionOp>(
      codegen::getAnchors(kernel.getKernel()).front());
  if (!op || !AttentionProblem::isSupported(op))
    return failure();
  if (!vtensor::getDomain(op.getType()).isEmpty())
    kernel.addVariants(AttentionProblem(op).steps, [&](bool isSingleStep) {
      addStages(kernel, AttentionProblem(op, isSingleStep));
    });
  return success();
}
