// Package conformance runs upstream's [Conformance] specs, unmodified, against a lab cluster that is made from the file of
// `ctl config init`. The lab has no way out, so the images that the specs name are stand-ins, which a registry in the lab serves.
package conformance
