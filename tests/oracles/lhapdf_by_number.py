"""Print which member the real LHAPDF loads for a number, as generators ask for it.

Usage: python lhapdf_by_number.py REQUEST_JSON, with the `folder` that holds the set and `pdfsets.index`, and `number`.
"""

import json
import sys

import lhapdf

request = json.loads(sys.argv[1])
lhapdf.setVerbosity(0)
lhapdf.setPaths([request["folder"], *lhapdf.paths()])
pdf = lhapdf.mkPDF(request["number"])
print(json.dumps({"set": pdf.set().name, "member": pdf.memberID, "number": pdf.lhapdfID}))
