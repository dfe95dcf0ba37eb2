from leakmatrix.probe.process.gauges import SITE_BYTES as SITE_BYTES
