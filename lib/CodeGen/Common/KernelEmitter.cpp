//===- KernelEmitter.cpp - Loads and stores through maps ------------------===//

#include "VTC/CodeGen/Common/KernelEmitter.h"

#include "MapEmitter.h"

#include "VTC/CodeGen/Common/LoopNest.h"
#include "VTC/CodeGen/Common/ScalarCode.h"
#include "VTC/Dialect/VTensor/IR/InlinedProduct.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;
using namespace vtc::vtensor;
using Impl = KernelEmitter::Impl;
using Values = IndexEmitter::Values;

unsigned codegen::getNumEntryPointers(KernelOp kernel) {
  return kernel.getBody()->getNumArguments() + 2;
}

void codegen::insertEmittedDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, LLVM::LLVMDialect, math::MathDialect,
                  scf::SCFDialect, vector::VectorDialect>();
}

SmallVector<Operation *> codegen::getAnchors(KernelOp kernel) {
  SmallVector<Operation *> anchors;
  for (Operation &op : *kernel.getBody())
    if (getAnchorKind(&op))
      anchors.push_back(&op);
  return anchors;
}

SmallVector<StoreOp> codegen::getStores(KernelOp kernel) {
  return llvm::to_vector(kernel.getBody()->getOps<StoreOp>());
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

bool Impl::isZeroOutside(Value tensor) {
  if (isa<BlockArgument>(tensor))
    return true;
  auto view = tensor.getDefiningOp<ViewOp>();
  return view &&
         llvm::all_of(view.getMap().getPieces(), [&](const Piece &piece) {
           return piece.isSource()
                      ? isZeroOutside(view.getSources()[piece.source])
                      : isZero(piece.fill);
         });
}

bool Impl::readsAnchor(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (!op)
    return false;
  if (auto known = anchorReaders.find(tensor); known != anchorReaders.end())
    return known->second;
  bool result =
      getAnchorKind(op) || llvm::any_of(op->getOperands(), [&](Value operand) {
        return readsAnchor(operand);
      });
  return anchorReaders[tensor] = result;
}

void Impl::setAnchor(Value tensor, Value elements) {
  anchors[tensor] = elements;
  ++anchorVersion;
}

void Impl::setElements(Value tensor, ElementSource getElement) {
  elementSources[tensor] = std::move(getElement);
  ++anchorVersion;
}

Values &Impl::getKnownReads(Value tensor, Site &site) {
  site.coords = e.simplify(site.coords);
  if (!variesAlong(site.coords, site.lanes) &&
      !site.predicate.variesAlong(site.lanes))
    site.lanes = {};

  Key key{tensor.getAsOpaquePointer(),
          {site.coords.begin(), site.coords.end()}};
  key.second.emplace_back(site.lanes.count);
  site.predicate.appendKey(key.second);
  if (readsAnchor(tensor))
    key.second.insert(key.second.end(), {site.firstLane, anchorVersion});
  return reads[key];
}

Value Impl::read(Value tensor, Site site) {
  if (site.predicate.isNever() || vtensor::getDomain(tensor).isEmpty())
    return e.getConstant(getElementTypeOrSelf(tensor), 0);
  Values &known = getKnownReads(tensor, site);
  for (Value value : llvm::reverse(known))
    if (e.isAvailable(value))
      return value;
  Value result = readUncached(tensor, site);
  known.push_back(result);
  return result;
}

Value Impl::readUncached(Value tensor, const Site &site) {
  Type element = getElementTypeOrSelf(tensor);
  if (Value anchor = anchors.lookup(tensor))
    return extractLanes(e, anchor, site.firstLane, site.lanes);
  if (ElementSource getElement = elementSources.lookup(tensor)) {
    if (!variesAlong(site.coords, site.lanes))
      return getElement(site.coords);
    return forEachHalf(e, site.lanes, [&](const LaneSlice &half) {
      return read(tensor, site.restrict(e, half));
    });
  }
  if (isa<BlockArgument>(tensor))
    return loadLanes(
        e, e.getBuffer(tensor), element,
        linearize(site.coords, vtensor::getDomain(tensor).getExtents()),
        site.lanes, site.predicate);
  if (TypedAttr splat = getSplatValue(tensor))
    return e.create<arith::ConstantOp>(splat);

  Operation *op = tensor.getDefiningOp();
  if (auto view = dyn_cast<ViewOp>(op))
    return readView(view, site);
  if (isElementwise(op))
    return readElementwise(cast<linalg::GenericOp>(op), site);
  if (isa<tensor::EmptyOp>(op))
    return e.getConstant(element, 0);
  if (std::optional<Contraction> product = Contraction::match(op);
      product && !getAnchorKind(op))
    return readProduct(*product, site);
  llvm::report_fatal_error("a schedule read '" + op->getName().getStringRef() +
                           "' before it set the anchor");
}

Value Impl::readElementwise(linalg::GenericOp op, const Site &site) {
  Block &body = *op.getBody();
  auto compute = [&](const Site &here) {
    Values arguments;
    for (OpOperand *input : op.getDpsInputOperands()) {
      Value value = input->get();
      if (op.getMatchingBlockArgument(input).use_empty())
        arguments.emplace_back();
      else if (!isa<TensorType>(value.getType()))
        arguments.push_back(emitBody(body, {}, {}, {}, value).front());
      else
        arguments.push_back(
            read(value,
                 here.at(substitute(getCoords(op.getMatchingIndexingMap(input)),
                                    here.coords))));
    }
    return emitBody(body, arguments, here.lanes, here.coords,
                    body.getTerminator()->getOperands());
  };
  if (site.predicate.isAlways() || isVectorizable(body))
    return compute(site).front();

  // This body must not run in lanes that are off.
  if (!site.lanes.isScalar())
    return forEachHalf(e, site.lanes, [&](const LaneSlice &half) {
      return read(op.getResult(0), site.restrict(e, half));
    });
  Type element = getElementTypeOrSelf(op.getResult(0));
  return site.predicate
      .branch(
          e, [&] { return compute(site.where({})); },
          [&] { return Values{e.getConstant(element, 0)}; })
      .front();
}

/// For a product that is inlined; see InlinedProduct.h.
Value Impl::readProduct(const Contraction &product, const Site &site) {
  constexpr int64_t kMaxUnrolled = 32;
  Coords loops = getLoopsAt(product, site.coords);
  Coords depth = llvm::map_to_vector<4>(product.kDims, [&](unsigned loop) {
    return product.loops.getExtents()[loop];
  });
  Type type = site.lanes.getType(e.getBuilder().getF32Type());
  auto readFactor = [&](Value tensor, ArrayRef<Expr> coords) {
    Value factor = e.broadcast(read(tensor, site.at(substitute(coords, loops))),
                               site.lanes);
    return factor.getType() == type ? factor
                                    : e.create<arith::ExtFOp>(type, factor);
  };
  auto addTerm = [&](ArrayRef<Expr> point, ValueRange sums) {
    for (auto [loop, index] : llvm::zip_equal(product.kDims, point))
      loops[loop] = index;
    Value lhs = readFactor(product.lhs, product.lhsCoords);
    Value rhs = readFactor(product.rhs, product.rhsCoords);
    return Values{e.create<LLVM::FMAOp>(lhs, rhs, sums.front())};
  };
  return foldNest(e, depth, e.getFloat(type, 0), addTerm, kMaxUnrolled).front();
}

const BoundMap &Impl::getComposedMap(Value tensor) {
  auto [entry, isNew] = composedMaps.try_emplace(tensor.getAsOpaquePointer());
  BoundMap &map = entry->second;
  if (isNew) {
    map = composeViews(tensor);
    // A single view may be over the budget.
    if (auto view = tensor.getDefiningOp<ViewOp>();
        view && llvm::is_contained(map.sources, tensor))
      map = view.getBoundMap();
  }
  return map;
}

Value Impl::readView(ViewOp view, const Site &site) {
  const BoundMap &map = getComposedMap(view);
  Type element = view.getType().getElementType();
  return dispatch(map, site, [&](const Piece &piece, const Site &inPiece) {
    if (piece.isSource())
      return read(map.sources[piece.source], inPiece);
    if (const auto *integer = std::get_if<int64_t>(&piece.fill))
      return e.getConstant(element, *integer);
    return e.getFloat(element, std::get<double>(piece.fill));
  });
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

template <typename FloatOp, typename IntegerOp>
static Value combineWith(IndexEmitter &e, Value lhs, Value rhs) {
  if (isa<FloatType>(getElementTypeOrSelf(lhs)))
    return e.create<FloatOp>(lhs, rhs);
  return e.create<IntegerOp>(lhs, rhs);
}

static Value combine(IndexEmitter &e, Combiner combiner, Value old,
                     Value update) {
  bool isBool = getElementTypeOrSelf(old).isInteger(1);
  switch (combiner) {
  case Combiner::Replace:
    return update;
  case Combiner::Add:
    return combineWith<arith::AddFOp, arith::AddIOp>(e, old, update);
  case Combiner::Mul:
    return combineWith<arith::MulFOp, arith::MulIOp>(e, old, update);
  case Combiner::Max:
    return isBool
               ? e.create<arith::OrIOp>(old, update)
               : combineWith<arith::MaximumFOp, arith::MaxSIOp>(e, old, update);
  case Combiner::Min:
    return isBool
               ? e.create<arith::AndIOp>(old, update)
               : combineWith<arith::MinimumFOp, arith::MinSIOp>(e, old, update);
  }
  llvm_unreachable("unknown combiner");
}

void Impl::write(StoreOp store, Value elements, const Site &site) {
  if (site.predicate.isNever())
    return;
  BoundMap map = store.getBoundMap();
  auto areLanesApart = [&] {
    std::optional<ArrayRef<Expr>> coords = map.map.getSingleCoords();
    return coords && llvm::any_of(*coords, [&](const Expr &coord) {
             Expr index = e.simplify(coord.substitute(site.coords));
             return getLaneStride(index, site.lanes).value_or(0) != 0;
           });
  };
  // Lanes that may meet are applied one by one, in order.
  std::optional<Combiner> combiner = store.getCombiner();
  if (combiner && !site.lanes.isScalar() && !areLanesApart()) {
    for (const LaneSlice &half : halve(e, site.lanes))
      write(store, elements, site.restrict(e, half));
    return;
  }

  dispatch(map, site, [&](const Piece &piece, const Site &inPiece) {
    if (!piece.isSource())
      return Value();
    Value dest = map.sources[piece.source], buffer = e.getBuffer(dest);
    Expr offset =
        linearize(inPiece.coords, vtensor::getDomain(dest).getExtents());
    Value value = extractLanes(e, elements, inPiece.firstLane, inPiece.lanes);
    if (combiner && combiner != Combiner::Replace) {
      Value old = loadLanes(e, buffer, getElementTypeOrSelf(value), offset,
                            inPiece.lanes, inPiece.predicate);
      old = e.broadcast(old, inPiece.lanes);
      value = combine(e, *combiner, old, e.broadcast(value, inPiece.lanes));
    }
    storeLanes(e, buffer, value, offset, inPiece.lanes, inPiece.predicate);
    return Value();
  });
}

//===----------------------------------------------------------------------===//
// KernelEmitter
//===----------------------------------------------------------------------===//

KernelEmitter::KernelEmitter(OpBuilder &builder, KernelOp kernel,
                             ValueRange pointers, TargetTraits target,
                             ValueRange symbols)
    : IndexEmitter(builder, kernel.getLoc(), target), kernel(kernel),
      pointers(pointers), impl(std::make_unique<Impl>(*this)) {
  assert(pointers.size() == getNumEntryPointers(kernel));
  setSymbols(Symbols::of(kernel), symbols);
}

KernelEmitter::~KernelEmitter() = default;

Value KernelEmitter::getBuffer(Value argument) const {
  return pointers[cast<BlockArgument>(argument).getArgNumber()];
}

Value KernelEmitter::evaluate(Value tensor, ArrayRef<Expr> coords, Lanes lanes,
                              const Guard &predicate, Value outside) {
  Site site{Coords(coords), lanes, Predicate().given(*this, predicate)};
  Value elements = broadcast(impl->read(tensor, site), lanes);
  if (site.predicate.isAlways() || (!outside && impl->isZeroOutside(tensor)))
    return elements;
  Value other =
      outside ? broadcast(outside, lanes) : getConstant(elements.getType(), 0);
  Value mask = site.predicate.emitMask(
      *this, site.predicate.variesAlong(lanes) ? lanes : Lanes());
  return create<arith::SelectOp>(mask, elements, other);
}

std::optional<Address> KernelEmitter::tryGetAddress(Value tensor,
                                                    ArrayRef<Expr> coords,
                                                    Lanes lanes,
                                                    const Guard &predicate) {
  return impl->tryGetAddress(
      tensor, {simplify(coords), lanes, Predicate().given(*this, predicate)});
}

void KernelEmitter::setAnchor(Value tensor, Value elements) {
  impl->setAnchor(tensor, elements);
}

void KernelEmitter::setElements(Value tensor, ElementSource getElement) {
  impl->setElements(tensor, std::move(getElement));
}

void KernelEmitter::remember(Value tensor, ArrayRef<Expr> coords, Lanes lanes,
                             const Guard &predicate, Value elements) {
  Site site{Coords(coords), lanes, Predicate().given(*this, predicate)};
  Values &known = impl->getKnownReads(tensor, site);
  known.push_back(extractLanes(*this, elements, 0, site.lanes));
}

void KernelEmitter::store(ArrayRef<StoreOp> stores, ArrayRef<Expr> coords,
                          Lanes lanes, const Guard &predicate) {
  auto run = [&](const Predicate &inside) {
    // An output may share its buffer with an input, so all reads come first.
    Site site{simplify(coords), lanes, inside};
    Values values;
    for (StoreOp op : stores)
      values.push_back(impl->read(op.getValue(), site));
    for (auto [op, value] : llvm::zip_equal(stores, values))
      impl->write(op, value, site);
    return Values();
  };
  Predicate full = Predicate().given(*this, predicate);
  if (full.variesAlong(lanes))
    run(full);
  else
    full.branch(*this, [&] { return run({}); }, [] { return Values(); });
}

void KernelEmitter::store(ArrayRef<Expr> coords, Lanes lanes,
                          const Guard &predicate, Value anchor) {
  if (anchor)
    setAnchor(llvm::getSingleElement(getAnchors(kernel))->getResult(0), anchor);
  store(getStores(kernel), coords, lanes, predicate);
}

Values KernelEmitter::emitBody(Block &body, ArrayRef<Value> arguments,
                               Lanes lanes, ArrayRef<Expr> loops,
                               ArrayRef<Value> wanted) {
  Values results = impl->emitBody(
      body, arguments, lanes, loops,
      wanted.empty() ? ValueRange(body.getTerminator()->getOperands())
                     : ValueRange(wanted));
  for (Value &result : results)
    result = broadcast(result, lanes);
  return results;
}
