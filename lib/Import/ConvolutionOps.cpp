//===- ConvolutionOps.cpp - Convolutions ----------------------------------===//
//
// A convolution is a contraction over (n, [g,] f, y..., c, k...). Its padding
// and its groups are views, so the indexing maps stay free of divisions.
//
//===----------------------------------------------------------------------===//

#include "Convolution.h"

namespace vtc::importer {

Extents splitGroups(Extents shape, unsigned axis, int64_t groups) {
  if (groups > 1) {
    shape[axis] = shape[axis].floorDiv(groups);
    shape.insert(shape.begin() + axis, groups);
  }
  return shape;
}

/// The image as n x [g x] c x padded space.
static FailureOr<Tensor> padImage(Node &node, const Window &window,
                                  int64_t groups, ArrayRef<int64_t> spacing) {
  Tensor image = node.getInput(0);
  Extents shape = splitGroups(image.getExtents().takeFront(2), 1, groups);
  Coords coords = getIdentityCoords(2);
  if (groups > 1)
    coords[1] = coords[1] * shape[2] + Expr::dim(2);
  Guard inside;
  for (auto [axis, gap] : llvm::zip_equal(window, spacing)) {
    Expr position = Expr::dim(shape.size()) - axis.padLow;
    shape.push_back(axis.padLow + axis.input + axis.padHigh);
    coords.push_back(position.floorDiv(gap));
    inside.append({position, axis.input - 1 - position, -position.mod(gap)});
  }
  if (failed(node.checkResultShape(shape)))
    return failure();
  if (image.isEmpty())
    return node.splat(shape, node.getType(), 0);
  IndexMap map =
      IndexMap(shape.getDomain(),
               {Piece::getSource(0, coords, inside), Piece::getFill(0.0)})
          .simplify();
  if (map == IndexMap::getIdentity(image.getExtents().getDomain()))
    return image;
  return node.view(map, image);
}

FailureOr<Tensor> convolve(Node &node, Tensor filter, Tensor bias,
                           const Window &window, int64_t groups,
                           ArrayRef<int64_t> spacing) {
  FailureOr<Tensor> image = padImage(node, window, groups, spacing);
  if (failed(image))
    return failure();
  unsigned numOuter = groups > 1 ? 2 : 1, numSpatial = window.size();
  ArrayRef<int64_t> features = filter.getShape().take_front(numOuter);
  Extents shape = image->getExtents().takeFront(1);
  llvm::append_range(shape, features);
  for (const WindowAxis &axis : window)
    shape.push_back(axis.output);
  if (failed(node.checkResultShape(shape)))
    return failure();

  SmallVector<AffineExpr> all = node.getLoops(shape.size() + 1 + numSpatial);
  ArrayRef<AffineExpr> loops = all, taps = loops.take_back(numSpatial);
  SmallVector<AffineExpr> imageIndexing(loops.take_front(numOuter));
  imageIndexing.push_back(loops[shape.size()]);
  for (auto [i, axis] : llvm::enumerate(window))
    imageIndexing.push_back(loops[numOuter + 1 + i] * axis.stride +
                            taps[i] * axis.dilation);
  SmallVector<AffineExpr> filterIndexing(loops.slice(1, numOuter));
  llvm::append_range(filterIndexing, loops.drop_front(shape.size()));
  Tensor result = node.contract(shape, 1 + numSpatial, *image, imageIndexing,
                                filter, filterIndexing);

  if (bias) {
    Shape biasShape(features);
    biasShape.append(numSpatial, 1);
    result = node.elementwise({result, node.reshape(bias, biasShape)},
                              node.getType(),
                              [](ArrayRef<Scalar> x) { return x[0] + x[1]; });
  }
  if (groups > 1) {
    shape[2] = shape[2] * groups;
    shape.erase(shape.begin() + 1);
  }
  return node.reshape(node.convert(result, node.getType()), shape);
}

FailureOr<int64_t> checkOperands(Node &node, bool isTransposed) {
  if (failed(node.checkMinRank(0, 3)))
    return failure();
  // Only the image may be symbolic.
  for (const Tensor &weights : node.getInputs().drop_front())
    if (weights && !weights.isStatic())
      return node.checkStaticInputs();
  Extents image = node.getInput(0).getExtents();
  ArrayRef<int64_t> filter = node.getInput(1).getShape();
  int64_t groups = node.getInt("group", 1);
  if (groups < 1 || filter.size() != image.size() || filter[0] % groups ||
      !node.unify(image[1],
                  isTransposed ? filter[0] : Expr(filter[1]) * groups))
    return node.error() << "cannot apply a filter of shape " << toString(filter)
                        << " in " << groups << " group(s) to an image of shape "
                        << node.str(image);
  Shape taps = node.getInts("kernel_shape", filter.drop_front(2));
  if (ArrayRef(taps) != filter.drop_front(2))
    return node.error() << "has kernel_shape " << toString(taps)
                        << ", but a filter of shape " << toString(filter);
  return groups;
}

/// Null if there is none.
static FailureOr<Tensor> getBias(Node &node, int64_t numFeatures) {
  Tensor bias = node.getInput(2);
  // PyTorch's exporter can give two convolutions of one image a single bias,
  // the longer of the two, and ONNX Runtime runs such models in this way.
  if (bias && bias.getRank() == 1 && bias.getExtent(0) > numFeatures) {
    node.warning() << "has " << bias.getExtent(0) << " biases for "
                   << numFeatures << " filters; the first " << numFeatures
                   << " are used";
    return node.view(bias, numFeatures, Expr::dim(0));
  }
  if (failed(node.checkInputShape(2, numFeatures)))
    return failure();
  return bias;
}

static LogicalResult importConv(Node &node) {
  Tensor filter = node.getInput(1);
  FailureOr<int64_t> groups = checkOperands(node, /*isTransposed=*/false);
  FailureOr<Window> window;
  FailureOr<Tensor> bias;
  if (failed(groups) || failed(bias = getBias(node, filter.getExtent(0))) ||
      failed(window = readWindow(node, filter.getShape().drop_front(2))))
    return failure();
  filter = node.reshape(filter, splitGroups(filter.getShape(), 0, *groups));
  FailureOr<Tensor> result =
      convolve(node, filter, *bias, *window, *groups, Shape(window->size(), 1));
  return failed(result) ? failure() : node.yield(*result);
}

ArrayRef<Operator> getConvolutionOperators() {
  static constexpr Operator kOperators[] = {
      {"Conv", importConv, "FF|F"},
      {"ConvTranspose", importConvTranspose, "FF|F"},
  };
  return kOperators;
}

} // namespace vtc::importer
