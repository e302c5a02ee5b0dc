//===- Operand.cpp - The operands and loops of a contraction --------------===//

#include "Operand.h"
#include "VTC/IndexMap/Access.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace vtc;
using namespace vtc::cpu;
using codegen::Footprint;
using vtensor::Contraction;

int64_t cpu::getEvenBlock(int64_t extent, int64_t limit, int64_t granule) {
  int64_t granules = divideCeilSigned(extent, granule);
  int64_t blocks =
      divideCeilSigned(granules, std::max<int64_t>(limit / granule, 1));
  return divideCeilSigned(granules, blocks) * granule;
}

int64_t cpu::getSpreadPitch(int64_t elements) {
  constexpr int64_t kLineElements = kCacheLineBytes / 4;
  return (divideCeilSigned(elements, kLineElements) | 1) * kLineElements;
}

bool cpu::isMultiple(const Expr &extent, int64_t size) {
  return getKnownDivisor(extent) % size == 0;
}

/// The value of a size in the guesses of `Footprint`.
static int64_t pin(ArrayRef<Expr> extents) {
  return codegen::pinSymbols(getProduct(extents)).getConstantTerm();
}

std::optional<Contraction> cpu::matchContraction(vtensor::KernelOp kernel) {
  SmallVector<Operation *> anchors = codegen::getAnchors(kernel);
  if (anchors.size() != 1)
    return std::nullopt;
  std::optional<Contraction> result = Contraction::match(anchors.front());
  if (!result || result->loops.isEmpty())
    return std::nullopt;
  // Maps cost nothing in the inner loops, so a split pays only if it finds
  // reuse.
  Contraction split = codegen::splitLoops(*result);
  if (pin(LoopGroup(split, split.batchDims).extents) <
      pin(LoopGroup(*result, result->batchDims).extents))
    result = split;
  return codegen::getVariant(*result, /*isSingleStep=*/false);
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

LoopGroup::LoopGroup(const Contraction &contraction, ArrayRef<unsigned> loops) {
  for (unsigned dim : loops) {
    const Expr &extent = contraction.loops.getExtents()[dim];
    if (extent == 1)
      continue;
    dims.push_back(dim);
    extents.push_back(extent);
    sizes.push_back(contraction.extents[dim]);
  }
}

static void assign(Coords &loops, const LoopGroup &group, const Expr &index) {
  if (group.dims.empty())
    return;
  for (auto [dim, value] :
       llvm::zip_equal(group.dims, delinearize(index, group.extents)))
    loops[dim] = value;
}

LoopPoint LoopPoint::with(const LoopGroup &group, const Expr &index) const {
  LoopPoint result = *this;
  assign(result.loops, group, index);
  return result;
}

Expr LoopBlock::clamp(Stage &stage, const Expr &first, int64_t i,
                      int64_t tileSize) const {
  // The last tile has at least so many steps.
  std::optional<int64_t> constant = extent.asConstant();
  int64_t least = constant ? (*constant - 1) % tileSize + 1
                           : std::gcd(getKnownDivisor(extent), tileSize);
  Expr step = start + first + i;
  return i < least ? step : stage.bindMin(step, extent - 1);
}

void LoopBlock::forEachVector(
    Stage &stage, llvm::function_ref<void(Expr, Lanes)> body) const {
  int64_t lanes = stage.getHost().getNumLanes();
  int64_t wide =
      lanes * (size % (4 * lanes) && size % (3 * lanes) == 0 ? 3 : 4);
  Expr count = getCount(stage);
  Expr groups = stage.simplify(count.floorDiv(wide));
  stage.forEach(groups, [&](Expr i) { body(i * wide, stage.getLanes(wide)); });
  std::optional<int64_t> constant = extent.asConstant();
  if (size % wide != 0 || !constant || *constant % wide >= lanes)
    stage.forEach(stage.simplify(count.mod(wide).floorDiv(lanes)), [&](Expr i) {
      body(groups * wide + i * lanes, stage.getLanes(lanes));
    });
  if (isMultiple(extent, lanes))
    return;
  if (!constant)
    return stage.forEach(count.mod(lanes), [&](Expr i) {
      body(count.floorDiv(lanes) * lanes + i, Lanes());
    });
  int64_t rest = *constant % lanes;
  stage.ifThen(isLast(),
               [&] { body(extent - rest - start, stage.getLanes(rest)); });
}

namespace {
/// The loops of a contraction, with those of a group replaced by one more.
struct Walk {
  Walk(const Domain &original, const LoopGroup &group)
      : group(group), domain(original),
        loops(getIdentityCoords(original.getRank())), dim(original.getRank()) {
    assign(loops, group, domain.addDim(group.getExtent()));
  }

  /// In the units of `LoopGroup::getSize`.
  int64_t getContiguousLength(const Footprint &footprint) const {
    int64_t length = footprint.getContiguousLength(dim);
    for (size_t inner = group.dims.size(); inner > 0 && length > 1; --inner)
      if (length == pin(ArrayRef(group.extents).take_back(inner)))
        return llvm::product_of(ArrayRef(group.sizes).take_back(inner));
    return length;
  }

  Footprint read(const Operand &operand) const {
    return Footprint::ofValue(domain, operand.tensor,
                              substitute(operand.coords, loops));
  }

  const LoopGroup &group;
  Domain domain;
  Coords loops;
  unsigned dim;
};
} // namespace

int64_t cpu::getStoredLength(const Contraction &contraction,
                             const LoopGroup &group) {
  Walk walk(contraction.loops, group);
  return walk.getContiguousLength(Footprint::ofStores(
      walk.domain, contraction.op->getParentOfType<vtensor::KernelOp>(),
      substitute(contraction.resultCoords, walk.loops)));
}

//===----------------------------------------------------------------------===//
// Operand
//===----------------------------------------------------------------------===//

bool Operand::isF32() const { return getElementTypeOrSelf(tensor).isF32(); }

int64_t Operand::getContiguousLength(const LoopGroup &group) const {
  Walk walk(loops, group);
  return walk.getContiguousLength(walk.read(*this));
}

bool Operand::isContiguous(const LoopGroup &group, int64_t lanes) const {
  int64_t length = getContiguousLength(group);
  return length >= group.getSize() || length % lanes == 0;
}

std::optional<int64_t> Operand::getStride(const LoopGroup &group) const {
  Walk walk(loops, group);
  Footprint footprint = walk.read(*this);
  if (!footprint.isPureView() || footprint.isPiecewise() ||
      footprint.hasLookup() || footprint.getAccesses().size() != 1)
    return std::nullopt;
  Run run =
      getRun(codegen::pinSymbols(walk.domain),
             codegen::pinSymbols(footprint.getAccesses()[0].offset), walk.dim);
  if (run.length < pin(group.extents))
    return std::nullopt;
  return run.stride;
}

int64_t Operand::getAddressedLength(const LoopGroup &group) const {
  constexpr int64_t kLongest = 1024;
  Walk walk(loops, group);
  Footprint footprint = walk.read(*this);
  if (!footprint.isPureView() || !group.isStatic())
    return 1;
  return std::gcd(
      std::gcd(group.getSize(), walk.getContiguousLength(footprint)),
      footprint.getVectorWidth(walk.dim, kLongest));
}

Value Operand::getAddress(Stage &stage, const LoopPoint &point) const {
  Footprint footprint =
      Footprint::ofValue(stage.getDomain(), tensor, getCoords(point));
  ArrayRef<codegen::BufferAccess> accesses = footprint.getAccesses();
  if (accesses.size() != 1)
    return {};
  return stage.getPointer(stage.getBuffer(accesses[0].buffer),
                          getElementTypeOrSelf(tensor), accesses[0].offset);
}

Value Operand::load(Stage &stage, ArrayRef<Expr> at, Lanes lanes,
                    const Guard &predicate) const {
  Value value =
      stage.broadcast(stage.evaluate(tensor, at, lanes, predicate), lanes);
  if (isF32())
    return value;
  return stage.create<arith::ExtFOp>(
      lanes.getType(stage.getBuilder().getF32Type()), value);
}

//===----------------------------------------------------------------------===//
// Staging
//===----------------------------------------------------------------------===//

std::set<int64_t>
cpu::findCuts(Stage &stage, const Operand &operand, int64_t extent,
              llvm::function_ref<Coords(const Expr &)> coordsAt) {
  Domain domain = stage.getDomain();
  unsigned dim = domain.getRank();
  Coords coords = coordsAt(domain.addDim(extent));
  Footprint footprint = Footprint::ofValue(domain, operand.tensor, coords);
  std::set<int64_t> cuts = {extent};
  for (const Expr &condition : footprint.getConditions()) {
    int64_t slope = condition.getCoefficient(dim);
    if (slope == 0 || condition.getTerms().size() != 1)
      continue;
    int64_t constant = condition.getConstantTerm();
    int64_t cut = slope > 0 ? divideCeilSigned(-constant, slope)
                            : llvm::divideFloorSigned(constant, -slope) + 1;
    if (cut > 0 && cut < extent)
      cuts.insert(cut);
  }
  return cuts;
}

void cpu::stageRun(Stage &stage, const Operand &operand, const LoopBlock &block,
                   llvm::function_ref<Coords(const Expr &)> coordsAt,
                   Value buffer, const Expr &offset) {
  auto copy = [&](const Expr &first, int64_t width) {
    Lanes lanes = stage.getLanes(width);
    stage.storeAt(
        buffer, offset + first - block.start,
        operand.load(stage, coordsAt(first + lanes.getIndex()), lanes));
  };
  int64_t lanes = stage.getHost().getNumLanes();

  // A whole run is cut where it changes pieces, such as at the edges of its
  // padding. Copying twice is harmless, so the last vector of each part
  // overlaps the one before it.
  std::optional<int64_t> extent = block.extent.asConstant();
  if (block.start == 0 && extent && block.size >= *extent) {
    int64_t begin = 0;
    for (int64_t end : findCuts(stage, operand, *extent, coordsAt)) {
      int64_t length = end - begin;
      auto width = std::min<int64_t>(lanes, llvm::bit_floor(uint64_t(length)));
      stage.forEach(length / width,
                    [&](Expr step) { copy(step * width + begin, width); });
      if (int64_t rest = length % width) {
        auto last = int64_t(llvm::bit_ceil(uint64_t(rest)));
        copy(end - last, last);
      }
      begin = end;
    }
    return;
  }

  Expr count = block.getCount(stage);
  stage.forEach(stage.simplify(count.floorDiv(lanes)),
                [&](Expr step) { copy(block.start + step * lanes, lanes); });
  if (block.size % lanes == 0 && isMultiple(block.extent, lanes))
    return;
  Expr done = count.floorDiv(lanes) * lanes;
  stage.forEach(stage.simplify(count.mod(lanes)),
                [&](Expr step) { copy(block.start + done + step, 1); });
}

void cpu::stageTransposed(
    Stage &stage, const Operand &operand, const LoopBlock &rows,
    const LoopBlock &columns,
    llvm::function_ref<Coords(const Expr &, const Expr &)> coordsAt,
    Value buffer, const Expr &offset, int64_t pitch) {
  Lanes lanes = stage.getLanes(stage.getHost().getNumLanes());

  stage.forEach(columns.countTiles(stage, lanes.count), [&](Expr j) {
    Coords sources;
    for (int64_t lane = 0; lane < lanes.count; ++lane)
      sources.push_back(
          columns.clamp(stage, j * lanes.count, lane, lanes.count));
    stage.forEach(rows.countTiles(stage, lanes.count), [&](Expr i) {
      Expr row = rows.start + i * lanes.count + lanes.getIndex();
      Guard inside;
      if (rows.size % lanes.count != 0 || !isMultiple(rows.extent, lanes.count))
        inside = {lessThan(row, rows.extent)};
      SmallVector<Value> square;
      for (const Expr &column : sources)
        square.push_back(
            operand.load(stage, coordsAt(row, column), lanes, inside));
      stage.transpose(square);
      for (auto [index, vector] : llvm::enumerate(square))
        stage.storeAt(buffer,
                      offset + (i * lanes.count + int64_t(index)) * pitch +
                          j * lanes.count,
                      vector);
    });
  });
}

void cpu::storeTransposed(
    Stage &stage, const LoopBlock &across, const LoopBlock &along,
    llvm::function_ref<Value(const Expr &)> getSums,
    llvm::function_ref<Coords(const Expr &, const Expr &)> coordsAt) {
  int64_t lanes = stage.getHost().getNumLanes();
  int64_t pitch = getSpreadPitch(along.size);
  Value lines = stage.allocateThreadScratch(4 * lanes * pitch);
  stage.forEach(along.countTiles(stage, lanes), [&](Expr step) {
    SmallVector<Value> square;
    for (int64_t i = 0; i < lanes; ++i)
      square.push_back(getSums(step * lanes + i));
    stage.transpose(square);
    for (auto [line, vector] : llvm::enumerate(square))
      stage.storeAt(lines, step * lanes + int64_t(line) * pitch, vector);
  });
  LoopBlock padded = {along.start, roundUp(along.size, lanes), along.extent};
  stage.forEach(across.getCount(stage), [&](Expr line) {
    padded.forEachVector(stage, [&](Expr first, Lanes part) {
      stage.store(
          coordsAt(across.start + line, along.start + first + part.getIndex()),
          part, {},
          stage.loadAt(lines, line * pitch + first,
                       part.getType(stage.getBuilder().getF32Type())));
    });
  });
}
