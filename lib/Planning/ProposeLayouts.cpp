//===- ProposeLayouts.cpp - Layouts that are worth pricing ----------------===//

#include "PlanSpace.h"

#include "VTC/Dialect/VTensor/IR/WindowAxis.h"
#include "VTC/IndexMap/Access.h"

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc {

/// Each one multiplies the cases that the search has for a kernel.
static constexpr size_t kMaxLayouts = 2;

/// The layout in which `coords` step by one element along `dim`.
static std::optional<Layout> findLayout(const Domain &loops, unsigned dim,
                                        ArrayRef<Expr> coords,
                                        const Domain &shape) {
  Run run =
      getRun(loops, loops.simplify(linearize(coords, shape.getExtents())), dim);
  if (run.length < 2)
    return std::nullopt;
  if (Layout layout{run.length, run.stride}; layout.suits(shape))
    return layout;
  // A slice covers only part of its axis, so the whole axis moves.
  int64_t block = 1;
  for (const Expr &extent : llvm::reverse(shape.getExtents()))
    if ((block *= extent.getConstantTerm()) > run.stride)
      break;
  if (run.stride > 1)
    return Layout{block / run.stride, run.stride};
  return std::nullopt;
}

static bool isStatic(const Domain &domain) {
  return llvm::none_of(domain.getExtents(), std::mem_fn(&Expr::hasSymbol));
}

using Proposals = llvm::MapVector<Value, SmallVector<Layout, 2>>;

/// Adds the layout in which `piece` of `origins` is contiguous along `dim`.
static void propose(Proposals &proposals, const Plan &plan,
                    const BoundMap &origins, const Piece &piece, unsigned dim) {
  Value tensor = origins.sources[piece.source];
  const Domain &loops = origins.map.getDomain();
  if (!plan.getSteps().isStored(tensor) || !isStatic(getDomain(tensor)) ||
      tensor.getDefiningOp()->hasAttr(kPinnedAttr) || !isStatic(loops) ||
      loops.isEmpty() || origins.map.getNumSymbols())
    return;
  std::optional<Layout> layout =
      findLayout(loops, dim, piece.coords, getDomain(tensor));
  SmallVector<Layout, 2> known = proposals.lookup(tensor);
  if (layout && known.size() < kMaxLayouts &&
      !llvm::is_contained(known, *layout) && plan.canLayOut(tensor, *layout))
    proposals[tensor].push_back(*layout);
}

static void proposeForViews(Proposals &proposals, Plan &plan) {
  for (ViewOp view : plan.getSteps().getFunction().getOps<ViewOp>()) {
    // A copy that was asked for is to do the movement itself.
    if (llvm::all_of(view->getUsers(), llvm::IsaPred<ViewOp, MaterializeOp>))
      continue;
    const BoundMap &origins = plan.getOrigins(view);
    const Domain &loops = origins.map.getDomain();
    auto dims = llvm::reverse(llvm::seq(loops.getRank()));
    auto innermost = llvm::find_if(
        dims, [&](unsigned dim) { return loops.getExtents()[dim] != 1; });
    if (innermost == dims.end())
      continue;

    for (const Piece &piece : origins.map.getPieces()) {
      Value tensor = piece.isSource() ? origins.sources[piece.source] : Value();
      // A write does the same for the one view of a whole tensor.
      if (tensor && !(tensor.hasOneUse() && haveEqualSize(tensor, view)))
        propose(proposals, plan, origins, piece, *innermost);
    }
  }
}

/// The taps of `conv` if the target may take it by Winograd's method, or 1.
static int64_t countWinogradTaps(const Contraction &conv,
                                 const Target &target) {
  constexpr int64_t kTaps = 3;
  auto fits = [&](unsigned dim) {
    std::optional<WindowAxis> axis = WindowAxis::match(conv, dim);
    return axis && axis->taps == kTaps && axis->stride == 1 &&
           axis->dilation == 1;
  };
  return !target.isGPU && !target.isExact &&
                 llvm::count_if(llvm::seq<unsigned>(conv.lhsCoords.size()),
                                fits) == 2
             ? kTaps * kTaps
             : 1;
}

/// The dimension of the image that holds the channels, if vectors of `conv` can
/// lie along them: it is pointwise or depthwise, or Winograd's.
static std::optional<unsigned> findChannels(const Contraction &conv,
                                            const Target &target) {
  auto findDim = [&](ArrayRef<unsigned> loops) -> std::optional<unsigned> {
    for (auto [dim, coord] : llvm::enumerate(conv.lhsCoords))
      if (std::optional<unsigned> loop = coord.asDim();
          loop && conv.extents[*loop] > 1 && llvm::is_contained(loops, *loop))
        return dim;
    return std::nullopt;
  };
  std::optional<unsigned> summed = findDim(conv.kDims);
  if (!summed)
    return findDim(conv.batchDims);
  unsigned loop = *conv.lhsCoords[*summed].asDim();
  int64_t depth = conv.extents[loop] * countWinogradTaps(conv, target);
  return depth == conv.getSize(conv.kDims) ? summed : std::nullopt;
}

/// A GPU loads only aligned vectors, so it reads an image whose rows are not
/// whole vectors in scraps, unless the channels come last. A CPU fills its
/// vectors with the channels of such an image, and is spared the transposes.
static void proposeChannelsLast(Proposals &proposals, const Plan &plan,
                                const Target &target) {
  Proposals images;
  // Other windows read a patch of each plane, which wants rows.
  DenseSet<Value> needRows;
  for (Operation &op : plan.getSteps().getFunction().front()) {
    std::optional<Contraction> conv = Contraction::match(&op);
    if (!conv || !conv->hasWindow)
      continue;
    BoundMap origins = composeViews(conv->lhs);
    std::optional<unsigned> channels = findChannels(*conv, target);
    if (!channels) {
      needRows.insert_range(origins.sources);
      continue;
    }
    for (const Piece &piece : origins.map.getPieces()) {
      if (!piece.isSource() || piece.coords.empty())
        continue;
      Value image = origins.sources[piece.source];
      Expr width = getDomain(image).getExtents().back();
      Expr rowBytes = width * getElementBytes(image.getType());
      // A CPU may take a wider image through several kernels in bands, which
      // needs planes and which the costs do not show.
      constexpr int64_t kMaxCPUWidth = 24;
      if (rowBytes.mod(int64_t(target.vectorBytes)) != 0 &&
          (target.isGPU || width.asConstant().value_or(0) <= kMaxCPUWidth))
        propose(images, plan, origins, piece, *channels);
    }
  }
  for (auto &[image, layouts] : images)
    if (!needRows.contains(image))
      proposals.try_emplace(image, layouts);
}

Proposals proposeLayouts(Plan &plan, const Target &target) {
  Proposals proposals;
  proposeForViews(proposals, plan);
  proposeChannelsLast(proposals, plan, target);
  return proposals;
}

} // namespace vtc
