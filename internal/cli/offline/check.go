package offline

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/manifest"
	"github.com/trustloom/trustloom/internal/review"
)

// CheckOptions are the flags of check.
type CheckOptions struct {
	Cluster
	Files    []string
	Format   cli.Format
	Strict   bool
	Signing  SigningOptions
	Requests RequestOptions
}

type checker struct {
	CheckOptions
	console cli.Console
	now     time.Time
	report  checkReport
	// Objects and requests are reviewed only after every file is read, since their facts may be in a later file.
	objects  []*manifest.Object
	requests []requestFile
}

// Check prints what is wrong with certificate files, requests and manifests.
func Check(ctx context.Context, console cli.Console, options CheckOptions) (err error) {
	c := &checker{CheckOptions: options, console: console, now: time.Now(), report: checkReport{Results: []checkResult{}, Skipped: []string{}}}
	flagged, err := c.readSigningCert()
	if err != nil {
		return err
	}
	if err := c.readFiles(); err != nil {
		return err
	}
	if err := c.reviewAll(ctx, flagged); err != nil {
		return err
	}
	err = console.Write(c.Format, c.report, c.report.screen)
	if err == nil && (c.report.Errors > 0 || c.Strict && c.report.Warnings > 0) {
		return cli.ErrReported
	}
	return err
}

func (c *checker) readFiles() error {
	files, err := cli.ListFiles(c.Files)
	if err != nil {
		return err
	}
	for _, file := range files {
		name, data, err := c.console.Read(file.Path)
		if err == nil {
			err = c.sortByContent(name, data)
		}
		if file.InFolder && (cli.HoldsNoCertificate(err) || onlyShowsManifest(file.Path, err)) {
			c.report.Skipped = append(c.report.Skipped, name)
		} else if err != nil {
			c.report.addError(name, err)
		}
	}
	if len(files) > 0 && len(c.report.Skipped) == len(files) {
		return errors.New("none of the files is a certificate file or a manifest; check the folder's path")
	}
	return nil
}

// onlyShowsManifest reports whether err is about a file such as a README or a script, which has a manifest among other text.
// kubectl would not read it either, since it takes a folder's files by their extension.
func onlyShowsManifest(path string, err error) bool {
	_, isNoManifest := errors.AsType[*manifest.Error](err)
	return isNoManifest && !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

func (c *checker) sortByContent(name string, data []byte) error {
	if manifest.Recognize(data) {
		file, err := manifest.Read(name, data)
		if err == nil {
			c.objects = append(c.objects, file.Objects...)
		}
		return err
	}
	if request, isRequest := requestPEM(data); isRequest {
		c.requests = append(c.requests, requestFile{name, request})
		return nil
	}
	certificates, err := certs.Read(name, data)
	for _, certificate := range certificates {
		c.report.add(newCertificateResult(name, certificate, c.now))
	}
	return err
}

// reviewAll reviews the requests and the objects. flagged holds the objects of the --signing-cert file.
func (c *checker) reviewAll(ctx context.Context, flagged []*manifest.Object) error {
	cluster, err := newFileCluster(ctx, c.console, c.Cluster, c.objects)
	if err != nil {
		return err
	}
	requests := &requestCheck{RequestOptions: c.Requests, reviewer: cluster.reviewer}
	if err := cluster.files.List(ctx, &requests.policies); err != nil {
		return err
	}
	for _, file := range c.requests {
		findings, err := requests.judgePEM(ctx, file.pem)
		if err != nil {
			return err
		}
		c.report.add(checkResult{File: file.name, Findings: findings, Object: &checkedObject{APIVersion: certificatesv1.SchemeGroupVersion.String(), Kind: review.CSRKind.Kind}})
	}
	for _, object := range slices.Concat(flagged, c.objects) {
		var verdict review.Verdict
		if object.GroupKind() == review.CSRKind {
			verdict.Findings, err = requests.judgeObject(ctx, object.JSON)
		} else {
			verdict, err = cluster.review(ctx, object)
		}
		if errors.Is(err, review.ErrNoRule) {
			c.report.Unjudged++
			continue
		} else if err != nil {
			verdict.Findings = invalid(err)
		}
		c.report.add(checkResult{
			File: object.File, Line: object.Line, Findings: append(hintAtFiles(verdict.Findings), c.followSigningFlags(object)...),
			Object: &checkedObject{APIVersion: object.APIVersion, Kind: object.Kind, Namespace: object.Namespace, Name: object.Name},
		})
	}
	return nil
}
