//===- ConvTranspose.cpp - Transposed convolutions ------------------------===//
//
// Pixel `i` and tap `k` add to position `i * stride + k` of the uncropped
// result. So the positions `q * stride + r` of one *phase* `r` meet only the
// taps `r + j * stride`, and are a plain convolution of the image over `q`.
// The phases become more filters, and a view interleaves their results. See Shi
// et al., "Is the deconvolution layer the same as a convolutional layer?".
//
// Where the stride does not divide the taps, the first phases have one tap more
// than the others. They get a convolution of their own, since a tap of zero
// would turn an infinite pixel into NaN.
//
//===----------------------------------------------------------------------===//

#include "Convolution.h"

namespace vtc::importer {

/// The window of the convolution whose gradient this node is, except that
/// `input` and `output` are the node's own.
static FailureOr<Window> readTransposedWindow(Node &node) {
  FailureOr<Window> window =
      readWindowAttributes(node, node.getInput(1).getShape().drop_front(2));
  FailureOr<StringRef> autoPad;
  if (failed(window) || failed(autoPad = readAutoPad(node, *window)))
    return failure();
  size_t rank = window->size();
  Shape extra = node.getInts("output_padding", Shape(rank, 0));
  Shape wanted = node.getInts("output_shape");
  if (wanted.size() == rank + 2)
    wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (extra.size() != rank || (!wanted.empty() && wanted.size() != rank))
    return node.error() << "needs " << rank
                        << " values in output_padding and output_shape";
  if (failed(node.checkResultShape(extra)) ||
      failed(node.checkResultShape(wanted)))
    return failure();

  for (auto [i, axis] : llvm::enumerate(*window)) {
    if (failed(node.checkResultShape({axis.input, axis.stride})))
      return failure();
    Expr full = (axis.input - 1) * axis.stride + axis.getSpan() + extra[i];
    axis.output = full - axis.padLow - axis.padHigh;
    if (!wanted.empty() || autoPad->starts_with("SAME")) {
      axis.output = wanted.empty() ? axis.input * axis.stride : wanted[i];
      FailureOr<int64_t> excess = node.getStatic(full - axis.output);
      if (failed(excess))
        return failure();
      int64_t total = std::max<int64_t>(*excess, 0);
      axis.padLow = (total + (*autoPad != "SAME_UPPER")) / 2;
      axis.padHigh = total - axis.padLow;
    }
    if (!node.assume(axis.input - 1) || !node.assume(axis.output - 1))
      return node.error() << "has an empty spatial axis";
  }
  return window;
}

/// Windows that tile the result without overlap: each pixel of the image makes
/// a block, by a matrix product, and a view lays the blocks side by side.
static LogicalResult yieldBlocks(Node &node, const Window &window) {
  Tensor image = node.getInput(0), filter = node.getInput(1);
  unsigned rank = window.size();
  // The loops are (n, f, k..., y..., c).
  Extents shape = image.getExtents().takeFront(1);
  llvm::append_range(shape, filter.getShape().drop_front());
  llvm::append_range(shape, image.getExtents().dropFront(2));
  if (failed(node.checkResultShape(shape)))
    return failure();
  SmallVector<AffineExpr> all = node.getLoops(shape.size() + 1);
  ArrayRef<AffineExpr> loops = all;
  SmallVector<AffineExpr> imageIndexing = {loops.front(), loops.back()};
  llvm::append_range(imageIndexing, loops.slice(2 + rank, rank));
  SmallVector<AffineExpr> filterIndexing = {loops.back()};
  llvm::append_range(filterIndexing, loops.slice(1, 1 + rank));
  Tensor blocks =
      node.contract(shape, 1, image, imageIndexing, filter, filterIndexing);
  if (Tensor bias = node.getInput(2))
    blocks = node.elementwise(
        {blocks, node.appendUnitAxes(bias, shape.size() - 1)}, node.getType(),
        [](ArrayRef<Scalar> x) { return x[0] + x[1]; });

  shape.resize(2);
  Coords coords = getIdentityCoords(2 + 2 * rank);
  for (auto [i, axis] : llvm::enumerate(window)) {
    shape.push_back(axis.output);
    coords[2 + i] = Expr::dim(2 + i).mod(axis.stride);
    coords[2 + rank + i] = Expr::dim(2 + i).floorDiv(axis.stride);
  }
  return node.yield(
      node.view(node.convert(blocks, node.getType()), shape, coords));
}

namespace {
/// The phases [first, first + count) of `period` along one axis.
struct Phases {
  int64_t first, count, period;
  /// Of the convolution that gives them.
  WindowAxis window;
  /// As for `convolve`.
  int64_t spacing;
};
} // namespace

/// The phases of `axis`, in one run for each number of taps.
static FailureOr<SmallVector<Phases, 2>>
findPhases(Node &node, const WindowAxis &axis, bool allowsTwoRuns) {
  // Otherwise zeros spread the image out. Every phase must have a tap.
  bool hasPhases = axis.dilation == 1 && axis.taps >= axis.stride &&
                   (allowsTwoRuns || axis.taps % axis.stride == 0);
  int64_t period = hasPhases ? axis.stride : 1;
  int64_t spacing = axis.stride / period, longer = axis.taps % period;
  int64_t cropped = llvm::divideFloorSigned(axis.padLow, period);
  WindowAxis window = axis;
  window.stride = 1;
  window.input = (axis.input - 1) * spacing + 1;
  window.output =
      (axis.padLow + axis.output - 1).floorDiv(period) - cropped + 1;

  SmallVector<Phases, 2> runs;
  for (auto [first, end] : {std::pair<int64_t, int64_t>(0, longer),
                            std::pair<int64_t, int64_t>(longer, period)}) {
    if (first == end)
      continue;
    window.taps = llvm::divideCeilSigned(axis.taps - first, period);
    window.padLow = window.getSpan() - 1 - cropped;
    FailureOr<int64_t> padHigh =
        node.getStatic(window.getReach() - window.padLow - window.input);
    if (failed(padHigh))
      return failure();
    window.padHigh = *padHigh;
    runs.push_back({first, end - first, period, window, spacing});
  }
  return runs;
}

static Shape getCounts(ArrayRef<Phases> axes) {
  return llvm::to_vector_of<int64_t>(
      llvm::map_range(axes, std::mem_fn(&Phases::count)));
}

/// The results of some phases, as n x (f x phases) x space.
static FailureOr<Tensor> convolvePhases(Node &node, ArrayRef<Phases> axes,
                                        int64_t groups) {
  Tensor filter = node.getInput(1), bias = node.getInput(2);
  Shape counts = getCounts(axes);
  int64_t numPhases = llvm::product_of(counts);
  Extents shape = splitGroups(filter.getShape().take_front(2), 0, groups);
  unsigned feature = groups > 1, channel = feature + 1;
  std::swap(shape[feature], shape[channel]);
  shape[feature] = shape[feature] * numPhases;

  Coords coords = {Expr::dim(channel), Expr::dim(feature).floorDiv(numPhases)};
  if (groups > 1)
    coords[0] = Expr::dim(0) * shape[channel] + coords[0];
  Coords phase = delinearize(Expr::dim(feature).mod(numPhases), counts);
  Window window;
  Shape spacing;
  for (auto [axis, index] : llvm::zip_equal(axes, phase)) {
    Expr mirrored = axis.window.taps - 1 - Expr::dim(shape.size());
    coords.push_back(axis.first + index + mirrored * axis.period);
    shape.push_back(axis.window.taps);
    window.push_back(axis.window);
    spacing.push_back(axis.spacing);
  }
  if (bias)
    bias = node.view(bias, bias.getExtent(0) * numPhases,
                     Expr::dim(0).floorDiv(numPhases));
  return convolve(node, node.view(filter, shape, coords), bias, window, groups,
                  spacing);
}

/// Where the node's result lies in that of `convolvePhases`, its `source`.
static Piece placePhases(unsigned source, ArrayRef<Phases> axes,
                         const Window &window) {
  Coords coords = getIdentityCoords(2);
  Guard isOurs;
  for (auto [phases, axis] : llvm::zip_equal(axes, window)) {
    Expr position =
        Expr::dim(coords.size()) + llvm::mod(axis.padLow, phases.period);
    Expr phase = position.mod(phases.period) - phases.first;
    isOurs.append({phase, phases.count - 1 - phase});
    coords[1] = coords[1] * phases.count + phase;
    coords.push_back(position.floorDiv(phases.period));
  }
  return Piece::getSource(source, coords, isOurs);
}

static LogicalResult yieldPhases(Node &node, const Window &window,
                                 int64_t groups, int64_t numFeatures) {
  Extents shape = node.getInput(0).getExtents().takeFront(1);
  shape.push_back(numFeatures);
  for (const WindowAxis &axis : window)
    shape.push_back(axis.output);
  if (failed(node.checkResultShape(shape)))
    return failure();

  // Each part has one run of phases of each axis.
  std::vector<SmallVector<Phases, 2>> parts(1);
  for (const WindowAxis &axis : window) {
    FailureOr<SmallVector<Phases, 2>> runs =
        findPhases(node, axis, 2 * parts.size() <= IndexMap::kMaxPieces);
    if (failed(runs))
      return failure();
    for (const SmallVector<Phases, 2> &part : std::exchange(parts, {}))
      for (const Phases &run : *runs)
        parts.emplace_back(part).push_back(run);
  }

  SmallVector<Tensor> sources;
  SmallVector<Piece, 1> pieces;
  for (ArrayRef<Phases> part : parts) {
    FailureOr<Tensor> source = convolvePhases(node, part, groups);
    if (failed(source))
      return failure();
    pieces.push_back(placePhases(sources.size(), part, window));
    sources.push_back(*source);
  }
  pieces.back().guard.clear();
  IndexMap map = IndexMap(shape.getDomain(), pieces).simplify();
  return node.yield(map == IndexMap::getIdentity(shape.getDomain()) &&
                            sources.front().getExtents() == shape
                        ? sources.front()
                        : node.view(map, sources));
}

LogicalResult importConvTranspose(Node &node) {
  FailureOr<int64_t> groups = checkOperands(node, /*isTransposed=*/true);
  FailureOr<Window> window;
  if (failed(groups) || failed(window = readTransposedWindow(node)))
    return failure();
  int64_t numFeatures = multiplyExtents(node.getInput(1).getExtent(1), *groups);
  if (failed(node.checkInputShape(2, numFeatures)))
    return failure();
  auto tiles = [](const WindowAxis &axis) {
    return axis.taps == axis.stride && axis.dilation == 1 && axis.padLow == 0 &&
           axis.output == axis.input * axis.stride;
  };
  if (*groups == 1 && llvm::all_of(*window, tiles))
    return yieldBlocks(node, *window);
  return yieldPhases(node, *window, *groups, numFeatures);
}

} // namespace vtc::importer
