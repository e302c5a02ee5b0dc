//===- VTensorDialect.cpp - The dialect, its attributes and its syntax ----===//

#include "VTC/Dialect/VTensor/IR/VTensor.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::vtensor;

// A map is quoted because MLIR's lexer has no `;` and takes `<` for a bracket.

static ParseResult parseMap(AsmParser &parser, IndexMapAttr &attr) {
  SMLoc loc = parser.getCurrentLocation();
  std::string text;
  if (parser.parseString(&text))
    return failure();
  llvm::Expected<IndexMap> map = IndexMap::parse(text);
  if (!map)
    return parser.emitError(loc, "invalid index map: ")
           << llvm::toString(map.takeError());
  attr = IndexMapAttr::get(parser.getContext(), *map);
  return success();
}

static void printMap(AsmPrinter &printer, Operation *, IndexMapAttr attr) {
  printer.getStream() << '"' << attr.getValue() << '"';
}

/// Parses `<"s0 + 1, 8">`.
static FailureOr<Coords> parseSizes(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  std::string text;
  if (parser.parseLess() || parser.parseString(&text) || parser.parseGreater())
    return failure();
  llvm::Expected<IndexMap> map = IndexMap::parse("() -> src0(" + text + ")");
  if (!map)
    return parser.emitError(loc, "invalid size: ")
           << llvm::toString(map.takeError());
  if (!map->getSingleCoords() || map->getNumLookups())
    return parser.emitError(loc, "a size may hold only constants and symbols");
  return Coords(*map->getSingleCoords());
}

static void printSizes(AsmPrinter &printer, ArrayRef<Expr> sizes) {
  printer.getStream() << "<\"";
  llvm::interleaveComma(sizes, printer.getStream());
  printer.getStream() << "\">";
}

static FailureOr<SmallVector<TensorMapAttr>>
parseTensorMaps(AsmParser &parser) {
  SmallVector<TensorMapAttr> maps;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        return parser.parseAttribute(maps.emplace_back());
      }))
    return failure();
  return maps;
}

static void printTensorMaps(AsmPrinter &printer, ArrayRef<TensorMapAttr> maps) {
  printer << '[';
  llvm::interleaveComma(maps, printer);
  printer << ']';
}

/// Parses `no_softmax`, and the attributes, which may hold its older spelling.
static ParseResult parseNoSoftmax(OpAsmParser &parser, UnitAttr &noSoftmax,
                                  NamedAttrList &attributes) {
  bool hasKeyword = succeeded(parser.parseOptionalKeyword("no_softmax"));
  if (parser.parseOptionalAttrDict(attributes))
    return failure();
  if (attributes.erase(AttentionOp::kOldNoSoftmaxAttr) || hasKeyword)
    noSoftmax = parser.getBuilder().getUnitAttr();
  return success();
}

static void printNoSoftmax(OpAsmPrinter &printer, AttentionOp op, UnitAttr,
                           DictionaryAttr attributes) {
  if (!op.hasSoftmax())
    printer << " no_softmax";
  printer.printOptionalAttrDict(attributes.getValue(),
                                {op.getZeroNanRowsAttrName(),
                                 op.getNoSoftmaxAttrName(),
                                 AttentionOp::kOldNoSoftmaxAttr});
}

namespace vtc {
static llvm::hash_code hash_value(const Coords &coords) {
  return llvm::hash_combine_range(coords);
}
} // namespace vtc

#include "VTC/Dialect/VTensor/IR/VTensorDialect.cpp.inc"
#include "VTC/Dialect/VTensor/IR/VTensorEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "VTC/Dialect/VTensor/IR/VTensorAttrs.cpp.inc"

#define GET_OP_CLASSES
#include "VTC/Dialect/VTensor/IR/VTensorOps.cpp.inc"

Attribute IndexMapAttr::parse(AsmParser &parser, Type) {
  IndexMapAttr attr;
  if (parser.parseLess() || parseMap(parser, attr) || parser.parseGreater())
    return {};
  return attr;
}

void IndexMapAttr::print(AsmPrinter &printer) const {
  printer << '<';
  printMap(printer, nullptr, *this);
  printer << '>';
}

Attribute SizeAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  FailureOr<Coords> sizes = parseSizes(parser);
  if (failed(sizes))
    return {};
  if (sizes->size() == 1)
    return get(parser.getContext(), sizes->front());
  parser.emitError(loc, "expected one size");
  return {};
}

void SizeAttr::print(AsmPrinter &printer) const {
  printSizes(printer, getValue());
}

Attribute ShapeAttr::parse(AsmParser &parser, Type) {
  FailureOr<Coords> sizes = parseSizes(parser);
  return failed(sizes) ? Attribute() : get(parser.getContext(), *sizes);
}

void ShapeAttr::print(AsmPrinter &printer) const {
  printSizes(printer, getExtents());
}

void VTensorDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "VTC/Dialect/VTensor/IR/VTensorAttrs.cpp.inc"
      >();
}

void VTensorDialect::initialize() {
  registerAttributes();
  addOperations<
#define GET_OP_LIST
#include "VTC/Dialect/VTensor/IR/VTensorOps.cpp.inc"
      >();
}

Operation *VTensorDialect::materializeConstant(OpBuilder &builder,
                                               Attribute value, Type type,
                                               Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}
