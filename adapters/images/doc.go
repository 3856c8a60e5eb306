// Package images keeps OCI images in Tiffin's state folder, for the backends that
// have no image store of their own.
//
// A [Store] fetches an image once, from a registry or an archive, and checks every
// layer against its digests. After that the image needs no network. Several
// processes may share a store, and one that is killed leaves no image half made.
//
// Under the state folder:
//
//	images/names/HASH.json   one name on one platform: the format's version, the
//	                         configuration and the layers' sizes; written last
//	images/layers/DIFFID     a layer, as an uncompressed tar file
//	images/tmp/              work in progress
//	images/lock              shared by those who add, exclusive to clean up
package images
