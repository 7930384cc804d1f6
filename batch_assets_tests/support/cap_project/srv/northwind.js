const cds = require('@sap/cds')

module.exports = class Northwind extends cds.ApplicationService {
  init() {
    let number = 1000
    this.before('CREATE', 'Products', req => {
      req.data.ID = ++number
    })

    this.before(['CREATE', 'UPDATE'], 'Customers', req => {
      if (req.data.postalCode === null)
        req.warn({ code: 'NO_POSTAL_CODE', message: 'The address has no postal code', target: 'postalCode' })
    })

    this.before(['CREATE', 'UPDATE'], 'Orders', req => {
      const { orderDate, shippedDate, Items } = req.data
      const refuse = (code, message, target) => req.error({ status: 400, code, message, target })
      if (orderDate && shippedDate && shippedDate < orderDate)
        refuse('SHIPPED_EARLY', 'The order was shipped before it was placed', 'shippedDate')
      if (Number(req.data.freight) === 666) req.on('succeeded', () => req.reject(500, 'The mail server is down'))
      Items?.forEach((item, i) => {
        if (item.discount > 0.5) refuse('DISCOUNT', 'A discount above 50% needs approval', `Items[${i}]/discount`)
      })
    })

    return super.init()
  }
}
