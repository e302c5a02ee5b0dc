//===- Product.cpp - A contraction as a batch of matrix products ----------===//

#include "Product.h"

#include "VTC/CodeGen/Common/Footprint.h"
#include "VTC/Dialect/VTensor/IR/SmallProduct.h"
#include "VTC/IndexMap/Access.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;
using vtensor::Contraction;

std::optional<Contraction> codegen::getContraction(GPUEmitter &e) {
  SmallVector<Operation *> anchors = getAnchors(e.getKernel());
  if (anchors.size() != 1)
    return std::nullopt;
  std::optional<Contraction> contraction = Contraction::match(anchors.front());
  if (!contraction || contraction->loops.isEmpty())
    return std::nullopt;
  return getVariant(*contraction, e.isSingleStep());
}

static Coords getExtents(const Contraction &contraction,
                         ArrayRef<unsigned> dims) {
  return llvm::map_to_vector<4>(
      dims, [&](unsigned dim) { return contraction.loops.getExtents()[dim]; });
}

Expr codegen::getExtent(const Contraction &contraction,
                        ArrayRef<unsigned> dims) {
  return getProduct(getExtents(contraction, dims));
}

bool codegen::canUseTensorCores(const GPUTarget &gpu, Type element,
                                int64_t depth) {
  // A sum too short to fill one fragment gains nothing from tf32, and is often
  // no layer at all: positions times frequencies need every bit.
  return !element.isF32() || (gpu.allowsTF32 && depth >= 8);
}

void codegen::unflattenLoops(const Contraction &contraction,
                             ArrayRef<unsigned> dims, const Expr &index,
                             Coords &loops) {
  for (auto [dim, digit] :
       llvm::zip(dims, delinearize(index, getExtents(contraction, dims))))
    loops[dim] = digit;
}

//===----------------------------------------------------------------------===//
// Choosing orders and directions
//===----------------------------------------------------------------------===//

static Run guessRun(const Domain &loops, const BufferAccess &access,
                    unsigned dim) {
  return getRun(pinSymbols(loops), pinSymbols(access.offset), dim);
}

/// Roughly the sectors that a warp touches for each step along `dim`, in the
/// accesses that move along `otherDim` too. The others are served by caches.
static double getSectorsPerStep(const Domain &loops, const Footprint &footprint,
                                unsigned dim, unsigned otherDim) {
  if (loops.getExtents()[dim] == Expr(1))
    return std::numeric_limits<double>::infinity();
  double sectors = 0;
  for (const BufferAccess &access : footprint.getAccesses()) {
    if (!access.offset.dependsOn(dim) || !access.offset.dependsOn(otherDim))
      continue;
    Run run = guessRun(loops, access, dim);
    // Pieces that take turns, as in a channel shuffle, only seem to stand
    // still.
    if (run.stride == 0 && footprint.isPiecewise())
      run.length = 1;
    double withinRun = std::abs(run.stride) *
                       vtensor::getElementBytes(access.buffer.getType()) / 32.0;
    sectors += std::min(1.0, std::max(withinRun, 1.0 / run.length));
  }
  return sectors;
}

/// Whether `first` is the better direction for neighbouring threads.
static bool isCheaperAlong(const Domain &loops, const Footprint &footprint,
                           unsigned first, unsigned second) {
  return getSectorsPerStep(loops, footprint, first, second) <
         getSectorsPerStep(loops, footprint, second, first);
}

/// Puts `dims` in the order of their strides in an operand, if it is contiguous
/// along one of them.
static void sortByStride(const Domain &loops, const Footprint &operand,
                         SmallVectorImpl<unsigned> &dims) {
  SmallVector<int64_t> strides(loops.getRank(), 0);
  for (unsigned dim : dims)
    for (const BufferAccess &access : operand.getAccesses())
      strides[dim] =
          std::max(strides[dim], std::abs(guessRun(loops, access, dim).stride));
  if (llvm::is_contained(strides, 1))
    llvm::sort(dims, [&](unsigned a, unsigned b) {
      return std::pair(-strides[a], a) < std::pair(-strides[b], b);
    });
}

/// Moves the outer loops of `dims` to the batch if what remains is still whole
/// tiles, which spares every address a division. Only loops that do not
/// continue the inner ones in memory are worth moving, such as the images of an
/// NCHW batch.
static void peelOuterLoops(Contraction &contraction, const Footprint &operand,
                           SmallVectorImpl<unsigned> &dims) {
  constexpr int64_t kLargestTile = 256;
  const Domain &loops = contraction.loops;
  while (
      dims.size() > 1 &&
      getExtent(contraction, ArrayRef(dims).drop_front()).mod(kLargestTile) ==
          0) {
    auto continues = [&](const BufferAccess &access) {
      return guessRun(loops, access, dims[0]).stride ==
             guessRun(loops, access, dims[1]).stride *
                 pinSymbols(loops.getExtents()[dims[1]]).getConstantTerm();
    };
    if (llvm::all_of(operand.getAccesses(), continues))
      return;
    contraction.batchDims.push_back(dims.front());
    dims.erase(dims.begin());
  }
}

Contraction codegen::arrangeLoops(const Contraction &contraction) {
  Contraction c = getVariant(splitLoops(contraction), /*isSingleStep=*/false);
  const Domain &loops = c.loops;
  Footprint lhs = Footprint::ofValue(loops, c.lhs, c.lhsCoords);
  Footprint rhs = Footprint::ofValue(loops, c.rhs, c.rhsCoords);
  sortByStride(loops, lhs, c.mDims);
  sortByStride(loops, rhs, c.nDims);
  // The last order wins, and should be that of the larger operand.
  bool isLhsLarger = c.getSize(c.mDims) > c.getSize(c.nDims);
  sortByStride(loops, isLhsLarger ? rhs : lhs, c.kDims);
  sortByStride(loops, isLhsLarger ? lhs : rhs, c.kDims);
  peelOuterLoops(c, lhs, c.mDims);
  peelOuterLoops(c, rhs, c.nDims);
  return c;
}

//===----------------------------------------------------------------------===//
// Product
//===----------------------------------------------------------------------===//

/// Restates `coords` over three indices, one for each of `groups`.
static std::pair<Domain, Coords>
flatten(const Contraction &contraction, ArrayRef<Expr> coords,
        std::array<ArrayRef<unsigned>, 3> groups) {
  Domain flat;
  Coords loops(contraction.extents.size());
  for (ArrayRef<unsigned> dims : groups)
    unflattenLoops(contraction, dims, flat.addDim(getExtent(contraction, dims)),
                   loops);
  return {flat, flat.simplify(substitute(coords, loops))};
}

static Product::Operand getOperand(const Contraction &c, Value tensor,
                                   ArrayRef<Expr> coords,
                                   ArrayRef<unsigned> dims) {
  auto [flat, flatCoords] = flatten(c, coords, {c.batchDims, dims, c.kDims});
  Footprint footprint = Footprint::ofValue(flat, tensor, flatCoords);
  Product::Operand operand{tensor,
                           flatCoords,
                           getExtent(c, dims),
                           getExtent(c, c.kDims),
                           c.getSize(dims),
                           c.getSize(c.kDims)};
  bool isAlongK = !isCheaperAlong(flat, footprint, 1, 2);
  operand.major = isAlongK ? Major::K : Major::MN;
  operand.vectorWidth = std::gcd(
      footprint.getVectorWidth(isAlongK ? 2 : 1,
                               16 / vtensor::getElementBytes(tensor.getType())),
      getKnownDivisor(isAlongK ? operand.kEnd : operand.indexEnd));
  operand.hasPrologue = !footprint.isPureView();
  return operand;
}

Product Product::of(const Contraction &c) {
  Product product;
  product.element = getElementTypeOrSelf(c.lhs);
  product.batchEnd = getExtent(c, c.batchDims);
  product.batches = c.getSize(c.batchDims);
  product.lhs = getOperand(c, c.lhs, c.lhsCoords, c.mDims);
  product.rhs = getOperand(c, c.rhs, c.rhsCoords, c.nDims);
  product.hasWindow = c.hasWindow;
  product.resultCoords =
      flatten(c, c.resultCoords, {c.batchDims, c.mDims, c.nDims}).second;
  return product;
}

std::optional<Product> Product::get(GPUEmitter &e) {
  std::optional<Contraction> c = getContraction(e);
  if (!c)
    return std::nullopt;
  // A span counts rows and columns in the order of the result.
  Product product =
      of(vtensor::getSpan(e.getKernel()) == 1 ? arrangeLoops(*c) : *c);
  Domain flat = product.getResultLoops();
  Footprint stores =
      Footprint::ofStores(flat, e.getKernel(), product.resultCoords);
  bool isAlongM = isCheaperAlong(flat, stores, 1, 2);
  product.resultLayout = {
      isAlongM, std::gcd(stores.getVectorWidth(isAlongM ? 1 : 2,
                                               ResultLayout::kMaxVectorWidth),
                         getKnownDivisor(isAlongM ? product.lhs.indexEnd
                                                  : product.rhs.indexEnd))};
  return product;
}

void Product::transpose() {
  std::swap(lhs, rhs);
  resultCoords =
      substitute(resultCoords, {Expr::dim(0), Expr::dim(2), Expr::dim(1)});
  resultLayout.isAlongM = !resultLayout.isAlongM;
}

TileElement Product::Operand::locate(const Expr &batch, const Expr &index,
                                     const Expr &k) const {
  return {substitute(coords, {batch, index, k}),
          {lessThan(index, indexEnd), lessThan(k, kEnd)}};
}

TileElement Product::locateResult(const Expr &batch, const Expr &m,
                                  const Expr &n) const {
  return {substitute(resultCoords, {batch, m, n}),
          {lessThan(m, lhs.indexEnd), lessThan(n, rhs.indexEnd)}};
}
